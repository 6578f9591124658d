import dataclasses

import ch2o

import numpy as np


@dataclasses.dataclass
class Particle:
    place: np.ndarray
    speed: np.ndarray
    bounces: int = 0

    def advance(self):
        self.place = self.place + self.speed
        if np.abs(self.place).max() > 3:
            self.speed = -self.speed
            self.bounces += 1


def dataclass_mutated_by_its_method(place, speed, steps):
    particle = Particle(place, speed)
    for _ in range(steps):
        particle.advance()
    return particle.place, particle.bounces


if __name__ == "__main__":
    np.random.seed(0)
    example, *others = [
        [np.float32([0, 1]), np.float32([1, 0.5]), 5],
        [np.float32([2]), np.float32([1]), 0],
        [np.float32([0, 0, 0]), np.float32([2, 1, 0]), 12],
    ]
    ch2o.generate_testcase(dataclass_mutated_by_its_method, example, more_inputs=others)
