"""The formulas of training, as their papers give them."""

import numpy as np


def log_softmax(x):
    return x - np.logaddexp.reduce(x, axis=1, keepdims=True)


def adam_step(param, first, second, grad, step, rate, betas, eps, decay):
    """With decoupled weight decay. `step` counts from 1."""
    first = betas[0] * first + (1 - betas[0]) * grad
    second = betas[1] * second + (1 - betas[1]) * grad**2
    direction = first / (1 - betas[0] ** step) / (np.sqrt(second / (1 - betas[1] ** step)) + eps)
    return param - rate * (direction + decay * param), first, second
