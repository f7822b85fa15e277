"""Detection, one box at a time."""

import math


def centred(x, y, width, height, pixel=0):
    return [x - width / 2, y - height / 2, x + width / 2 - pixel, y + height / 2 - pixel]


def decode(prior, delta, pixel, most_growth=math.inf):
    width, height = prior[2] - prior[0] + pixel, prior[3] - prior[1] + pixel
    x, y = prior[0] + width * (0.5 + delta[0]), prior[1] + height * (0.5 + delta[1])
    return centred(
        x, y, width * min(math.exp(delta[2]), most_growth), height * min(math.exp(delta[3]), most_growth), pixel
    )


def overlap(a, b, pixel):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    if width < 0 or height < 0:
        return 0
    shared = (width + pixel) * (height + pixel)
    return shared / (sum((box[2] - box[0] + pixel) * (box[3] - box[1] + pixel) for box in (a, b)) - shared)


def suppress(boxes, order, threshold, pixel, eta=1):
    kept = []
    for index in order:
        if all(overlap(boxes[index], boxes[other], pixel) <= threshold for other in kept):
            kept.append(index)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def detect(boxes, scores, top_k, least, keep, threshold, background, pixel, eta):
    """The (class, position) pairs of one image, by class and then by score. Both arrays are indexed by such pairs."""
    found = []
    for label in range(len(scores)):
        order = sorted((i for i, score in enumerate(scores[label]) if score > least), key=lambda i: -scores[label, i])
        if label != background:
            found += [
                (label, i)
                for i in suppress(boxes[label], order[:top_k] if top_k >= 0 else order, threshold, pixel, eta)
            ]
    if keep >= 0:
        found = sorted(sorted(found, key=lambda pair: -scores[pair])[:keep], key=lambda pair: pair[0])
    return found
