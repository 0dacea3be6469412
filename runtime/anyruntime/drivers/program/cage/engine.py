"""The engine settings, which compiling and running must share."""

from wasmtime import Config, Engine


def new_engine() -> Engine:
    config = Config()
    config.consume_fuel = True
    config.epoch_interruption = True
    # The default ends recursion that passes through C, as under functools.cache, far too soon.
    config.max_wasm_stack = 2 * 2**20
    return Engine(config)
