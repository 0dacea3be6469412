from anyruntime.call import Call
from anyruntime.effects import find_effect


def facts_of(environment, effect, payload):
    return Call(find_effect(effect), payload, "").describe(environment)
