"""The loaders that are compared, each in a module that has:

PACKAGE                      what pip calls it
FORMAT                       the name of its data's folder
write(folder, tokens)        stores the corpus
write_large(folder, tokens)  stores as many tokens, of any value, in next to no space
OTHER_FORMATS                optional: the `write` of each format that a way may name as `format`
WAYS                         the settings to try; the first has FORMAT and no worker processes
COLD_WAYS                    more to try where reads wait for the disk
CAPPED_WAYS                  those to try on capped storage, the likeliest winner first; a way that
                             maps files from that storage needs `page_cache`
Loader(folder, cache, state, **way)
    an endless iterable of (inputs, labels), whose state(batches) resumes after that many
"""

OURS, OURS_CACHED, OURS_IN_BLOCKS = "riffle_python", "riffle_cached", "riffle_blocks"
OUR_SETTINGS = {
    OURS: {},
    OURS_CACHED: {"cache": "memory"},
    OURS_IN_BLOCKS: {"shuffle": "blocks"},
}
TITLES = {
    OURS: "Riffle",
    OURS_CACHED: "Riffle, cache: memory",
    OURS_IN_BLOCKS: "Riffle, shuffle: blocks",
    "numpy_gather": "NumPy memmap",
    "h5py_rows": "h5py",
    "megatron_core": "Megatron-Core",
    "mosaic_streaming": "MosaicML Streaming",
    "lit_data": "litdata",
    "grain_dataset": "Grain",
    "zephon_pipeline": "Zephon",
}
