"""Small public data sets, for examples and tutorials.

Each loader returns a new :class:`pandas.DataFrame`, and its docstring gives the credit.
"""

import json
from importlib import resources

lazy import pandas as pd

__all__ = [
    "load_airquality",
    "load_cars",
    "load_columbus",
    "load_demonsnacks",
    "load_doses",
    "load_eight_schools",
    "load_engel",
    "load_epilepsy",
    "load_grunfeld",
    "load_lung",
    "load_mcycle",
    "load_nile",
    "load_npk",
    "load_penicillin",
    "load_reading_skills",
    "load_sleepstudy",
    "load_swiss",
    "load_wine_ratings",
]


def _read_csv(name: str, index: str | None = None) -> pd.DataFrame:
    with (resources.files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file, index_col=index)


def load_airquality() -> pd.DataFrame:
    """Load the ozone in New York on 116 days of May to September 1973.

    From the New York State Department of Conservation and the National Weather Service, as
    ``airquality`` in R's ``datasets``, without the 37 days whose ozone is missing.

    Returns
    -------
    pandas.DataFrame
        ``Ozone`` in parts per billion, ``Wind`` in miles per hour, and the day's maximum ``Temp``
        in degrees Fahrenheit.
    """
    return _read_csv("airquality")


def load_cars() -> pd.DataFrame:
    """Load the stopping distances of 50 cars of the 1920s.

    From Ezekiel (1930), *Methods of Correlation Analysis*, as ``cars`` in R's ``datasets``.

    Returns
    -------
    pandas.DataFrame
        ``speed`` in miles per hour, and ``dist`` in feet.

    Examples
    --------
    >>> from bayesreg.datasets import load_cars
    >>> load_cars().head(2)
       speed  dist
    0      4     2
    1      4    10
    """
    return _read_csv("cars")


def load_columbus() -> pd.DataFrame:
    """Load the crime rates and the map of 49 districts of Columbus, Ohio.

    From Anselin (1988), *Spatial Econometrics: Methods and Models*, as ``columb`` and
    ``columb.polys`` in the R package mgcv. The coordinates are rounded.

    Returns
    -------
    pandas.DataFrame
        The ``district``'s number, the list of ``neighbours`` that touch it, and the list of (x, y)
        points of its ``boundary``; household ``income`` and ``home_value`` in thousands of dollars;
        and ``crime``, the burglaries and car thefts per 1,000 households.
    """
    table = _read_csv("columbus")
    return table.assign(**table[["neighbours", "boundary"]].map(json.loads))


def load_demonsnacks() -> pd.DataFrame:
    """Load the nutrients in 39 snacks.

    From the R package LaplacesDemon, by Statisticat, LLC, under the MIT licence.

    Returns
    -------
    pandas.DataFrame
        Indexed by snack. ``Calories``; ``Cholesterol`` and ``Sodium`` in milligrams; and, in grams,
        ``Serving.Size``, ``Total.Fat``, ``Saturated.Fat``, ``Total.Carbohydrate``,
        ``Dietary.Fiber``, ``Sugars`` and ``Protein``.
    """
    return _read_csv("demonsnacks", "snack")


def load_doses() -> pd.DataFrame:
    """Load an illustrative dose-response table of ten doses.

    From the examples vignette of the R package LaplacesDemon (Hall, 2011).

    Returns
    -------
    pandas.DataFrame
        ``dose``, and the number of ``deaths`` among the 100 ``exposed`` to it.
    """
    return _read_csv("doses")


def load_eight_schools() -> pd.DataFrame:
    """Load the effects of coaching on test scores in eight schools.

    From Rubin (1981), "Estimation in parallel randomized experiments".

    Returns
    -------
    pandas.DataFrame
        ``school``, its estimated ``effect``, and that estimate's standard error ``sd``.
    """
    return _read_csv("eight_schools")


def load_engel() -> pd.DataFrame:
    """Load Engel's food expenditures of 235 Belgian working-class households.

    From Koenker and Bassett (1982), *Econometrica* 50, as ``engel`` in the R package quantreg. The
    values are rounded to two decimals.

    Returns
    -------
    pandas.DataFrame
        The yearly ``income`` and food expenditure ``foodexp``, in Belgian francs.
    """
    return _read_csv("engel")


def load_epilepsy() -> pd.DataFrame:
    """Load the seizures of 59 patients in four two-week periods of a trial of progabide.

    From Thall and Vail (1990), *Biometrics* 46, as ``epil`` in the R package MASS.

    Returns
    -------
    pandas.DataFrame
        The count ``y``, the treatment ``trt``, the count ``base`` in the eight weeks before the
        trial, ``age`` in years, and the numbers of the ``subject`` and the ``period``.
    """
    return _read_csv("epilepsy")


def load_grunfeld() -> pd.DataFrame:
    """Load the investment of General Electric and Westinghouse, 1935 to 1954.

    From Grunfeld (1958), *The Determinants of Corporate Investment*, as given in statsmodels.

    Returns
    -------
    pandas.DataFrame
        Indexed by year. Gross investment ``invest_*``, market value ``value_*`` and the stock of
        plant and equipment ``capital_*``, for the firms ``ge`` and ``wh``, in millions of 1947
        dollars.
    """
    return _read_csv("grunfeld", "year")


def load_mcycle() -> pd.DataFrame:
    """Load 133 measurements of the head's acceleration in a simulated motorcycle accident.

    From Silverman (1985), *Journal of the Royal Statistical Society B* 47, as ``mcycle`` in the R
    package MASS.

    Returns
    -------
    pandas.DataFrame
        ``times`` in milliseconds after the impact, and ``accel`` in g.
    """
    return _read_csv("mcycle")


def load_lung() -> pd.DataFrame:
    """Load the survival of 227 patients with advanced lung cancer.

    From Loprinzi et al. (1994), *Journal of Clinical Oncology* 12, as ``lung`` in the R package
    survival, without the patient whose ECOG score is missing.

    Returns
    -------
    pandas.DataFrame
        ``time`` in days, whether the patient ``died`` then, ``age`` in years, ``sex``, and the
        ``ecog`` performance score, from 0 (no symptoms) to 3.
    """
    return _read_csv("lung")


def load_nile() -> pd.DataFrame:
    """Load the yearly flow of the Nile at Aswan, 1871 to 1970.

    From Cobb (1978), "The problem of the Nile", as ``Nile`` in R's ``datasets``.

    Returns
    -------
    pandas.DataFrame
        Indexed by year. ``flow`` in hundreds of millions of cubic metres.
    """
    return _read_csv("nile", "year")


def load_npk() -> pd.DataFrame:
    """Load a factorial experiment with three fertilisers, on 24 plots of peas in six blocks.

    From Venables and Ripley (2002), *Modern Applied Statistics with S*, as ``npk`` in R's
    ``datasets``.

    Returns
    -------
    pandas.DataFrame
        The ``block``'s number; 0 or 1 for nitrogen ``N``, phosphate ``P`` and potassium ``K``; and
        the ``yield`` in pounds.
    """
    return _read_csv("npk")


def load_penicillin() -> pd.DataFrame:
    """Load an assay of six samples of penicillin, each on the same 24 plates.

    From Davies and Goldsmith (1972), *Statistical Methods in Research and Production*, as
    ``Penicillin`` in the R package lme4.

    Returns
    -------
    pandas.DataFrame
        The ``plate``, the ``sample``, and the ``diameter`` of the zone of inhibition in
        millimetres.
    """
    return _read_csv("penicillin")


def load_reading_skills() -> pd.DataFrame:
    """Load the reading scores of 44 children with and without dyslexia.

    From Pammer and Kevan (2004), rescaled by Smithson and Verkuilen (2006), as ``ReadingSkills`` in
    the R package betareg.

    Returns
    -------
    pandas.DataFrame
        The ``accuracy``, between 0 and 1; ``dyslexia``; and the non-verbal ``iq`` as a z-score.
    """
    return _read_csv("reading_skills")


def load_sleepstudy() -> pd.DataFrame:
    """Load the reaction times of 18 people over ten days of a study of sleep deprivation.

    From Belenky et al. (2003), *Journal of Sleep Research* 12, as ``sleepstudy`` in the R
    package lme4.

    Returns
    -------
    pandas.DataFrame
        ``Days`` into the study, the ``Subject``'s number, and ``Reaction`` in milliseconds.
    """
    return _read_csv("sleepstudy")


def load_swiss() -> pd.DataFrame:
    """Load five indicators for the 47 French-speaking provinces of Switzerland, about 1888.

    From Mosteller and Tukey (1977), *Data Analysis and Regression*, as ``swiss`` in R's
    ``datasets``, without its column ``Fertility``.

    Returns
    -------
    pandas.DataFrame
        The percentages ``Agriculture``, ``Examination``, ``Education``, ``Catholic`` and
        ``Infant.Mortality``.
    """
    return _read_csv("swiss")


def load_wine_ratings() -> pd.DataFrame:
    """Load nine judges' ratings of the bitterness of eight wines.

    From Randall (1989), *Biometrical Journal* 7, as ``wine`` in the R package ordinal.

    Returns
    -------
    pandas.DataFrame
        The ``rating`` from 1 to 5, the ``judge``'s number, and how the grapes were crushed: the
        ``temp``, and whether juice and skins had ``contact``.
    """
    return _read_csv("wine_ratings")
