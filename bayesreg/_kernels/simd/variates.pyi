from numpy import ndarray
from numpy.random import Generator

def draw_standard_normal(generator: Generator, n: int, dim: int) -> ndarray: ...
def draw_student(
    generator: Generator, df: float, points: ndarray, squared_radius: ndarray
) -> None: ...
