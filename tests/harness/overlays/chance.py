"""Random choices that count the features they put into a tree. One that is passed over has 0."""

import random
from collections import Counter


class Chance(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.features = Counter()

    def maybe(self, probability=0.5):
        return self.random() < probability

    def uses(self, feature, probability=1.0):
        chosen = self.maybe(probability)
        self.features[feature] += chosen
        return chosen

    def pick(self, choices):
        """One value of a mapping from features to values."""
        feature = self.choice(list(choices))
        self.features.update({each: each == feature for each in choices})
        return choices[feature]

    def some(self, items, most=3):
        return self.sample(list(items), self.randint(1, min(most, len(items))))

    def subset(self, mapping, most=3):
        return dict(self.some(mapping.items(), most))
