#include "runtime/catalog/delimiters.h"

#include "io/checks/eos.h"

#include <inttypes.h>

riffle_status delimiters_resolve(catalog *self, uint32_t s, riffle_error *err) {
    source_settings *settings = &self->sources[s].settings;
    /* A row is one sequence, though a chat in it has an eos after each turn. */
    const bool wants_eos = settings->packing == PACKING_CONCAT || settings->add_eos;
    if (settings->eos == COUNT_UNSET && wants_eos)
        TRY(eos_find_recorded(&self->corpus, s, &settings->eos, err));
    else if (settings->eos == COUNT_UNSET)
        settings->eos = COUNT_WORD;
    else if (settings->eos != COUNT_WORD && !self->job.mix_tokenizers && s < self->listed)
        TRY(eos_check_recorded(&self->corpus, s, settings->eos, err));
    const bool has_groups = source_has_groups(&self->stream_sources[s]);
    self->eos[s] = has_groups ? COUNT_WORD : settings->eos;
    self->sources[s].bos = has_groups ? COUNT_WORD : settings->bos;
    if (settings->add_eos && settings->eos == COUNT_WORD)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "`add_eos` needs the id; give `eos`");
    if (settings->add_eos && settings->eos >= self->job.vocab_size)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "its files record the eos %" PRIu64 ", which is past `vocab_size`; check both",
                    settings->eos);
    const corpus_source *stored = &self->corpus.sources.items[s];
    if (settings->packing == PACKING_CONCAT && settings->mask_across_documents &&
        settings->eos == COUNT_WORD && settings->bos == COUNT_WORD && !stored->has_positions)
        return FAIL(err, RIFFLE_ERR_SETTINGS,
                    "`mask_across_documents` under `concat` needs the id that ends a document; "
                    "give `eos`, or `bos` for one that begins it");
    return RIFFLE_OK;
}
