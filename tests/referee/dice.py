"""Seeded choices, and the small vocabulary that generated objects share so that they meet each other."""

import random

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONES = ["eu-east-a", "eu-east-b", "eu-east-c", "eu-west-a"]
REGIONS = ["eu-east", "eu-west"]
NAMESPACES = {"default": {}, "shop": {"team": "red"}, "mail": {"team": "blue", "tier": "gold"}}
NODE_LABELS = {
    ZONE: ZONES,
    "pool": ["small", "large", "spot", ""],
    "rack": ["r1", "r2", "r3", "r4", "r5", "r6"],
    "generation": ["1", "2", "3", "007", "10", "new"],
}
MI = 2**20
GI = 2**30


def manifest(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def expression(key, operator, *values):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


class Dice(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, choices, most=2):
        return self.sample(list(choices), self.randint(1, min(most, len(choices))))

    def maybe(self, probability, **fields):
        return fields if self.chance(probability) else {}

    def cores(self, milli):
        """One of the ways to write so many millicores. Some are a little under, and are rounded up."""
        spellings = [f"{milli}m", f"{milli / 1000:g}", f"{milli}e-3", f"{milli * 1000}u", f"+{milli}m"]
        spellings += [f"{milli * 10**6 - 1}n", f"{milli / 10**6:.6f}k"] if milli else []
        return self.choice([*spellings, milli // 1000 if milli % 1000 == 0 else milli / 1000])

    def size(self, amount):
        """One of the ways to write a multiple of 128Mi, or a size just beside it."""
        exact = [f"{amount // MI}Mi", f"{amount // 1024}Ki", f"{amount / GI:g}Gi", str(amount), amount]
        exact += [f"{amount}000m", f"{amount / 1000:.3f}k", f"{amount / 10**6:.6f}M", f"{amount}E0"]
        exact += [f"{amount / 2**40:.13f}Ti", f"{amount / 10**9:.9f}G", f"{amount / 10**9:.9f}e9"]
        beside = [f"{amount + 1}", f"{amount}001m", f"{amount // MI}M", f"{amount}.5"]
        return self.choice(beside if self.chance(0.1) else exact)

    def node_expression(self):
        key, values = self.choice(list(NODE_LABELS.items()))
        operator = self.choice(["In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
        if operator in ("Gt", "Lt"):
            return expression("generation", operator, self.choice(["1", "2", "03", "7", "9", "x"]))
        return expression(key, operator, *(self.some(values, 3) if operator.endswith("In") else ()))

    def node_terms(self, node_names):
        def term():
            by_label = [self.node_expression() for _ in range(self.choice([0, 1, 1, 1, 1, 2]))]
            by_name = [
                expression("metadata.name", self.choice(["In", "NotIn"]), self.choice(node_names))
                for _ in range(self.choice([0, 0, 0, 1, 2] if by_label else [0, 1, 1, 1]))
            ]
            return {"matchExpressions": by_label, "matchFields": by_name}

        return {"nodeSelectorTerms": [term() for _ in range(self.choice([1, 1, 2, 3]))]}
