from numpy import ndarray
from numpy.random import Generator

def misfit(singular: ndarray, effects: ndarray, variance: ndarray) -> ndarray: ...
def draw_given_sigma(
    generator: Generator, singular: ndarray, effects: ndarray, sigma: ndarray
) -> ndarray: ...
