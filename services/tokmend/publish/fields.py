"""Which fields of a report may be published. A field that is not listed as public never is."""

from tokmend.record import Record
from tokmend.report import Report, quality, source, text, tokenizer
from tokmend.request import JobRequest

PUBLIC: dict[type[Record], str] = {
    Report: """format_version tokmend_version job_id request verdict diagnosis rebuild
        initialization calibration evaluation promises transformers_version files""",
    JobRequest: """model script kind push language apply resume base corpus replay parallel
        new_tokens min_rows strategy regex rename_specials tokenizer_only exclude_tokens
        include_tokens allow_ascii mode budget_seconds budget_tokens learning_rate lora_rank
        sequence_length batch_tokens control control_match new_rows keep_tied target_margin
        regression_margin generation_margin skill_margin seed hold force_push corpus_weights""",
    source.Source: "model revision files model_type shape is_chat",
    source.Shape: """parameters rows hidden_size tied kv_bytes_per_token context_tokens causal
        stays_tied weight_bytes""",
    text.TextUsed: """kind sources digest train_bytes held_out_bytes held_out_from records_read
        records_passed_over chats corpus_digests notes""",
    text.ChatsRead: "count conversations turns",
    tokenizer.Diagnosis: """format_version source family scripts language languages measured_on
        estimate characters tokens floor_tokens repaired_floor_tokens english_tokens premium
        premium_estimate pattern_share vocabulary_share characters_per_token byte_fallback_share
        unknown_share findings recommendation forecast text ranking""",
    tokenizer.Finding: "code message example",
    tokenizer.Example: "text pieces",
    tokenizer.Recommendation: "action message strategy new_tokens",
    tokenizer.ForecastPoint: """new_tokens tokens saving saving_on_all_text premium
        added_parameters added_parameter_share kv_bytes_per_page context_characters""",
    tokenizer.ScriptRank: "script language speakers premium unknown_share codes",
    tokenizer.Rebuild: """strategy regex pattern_before pattern_after llama_cpp_pre_tokenizer
        vocabulary_before vocabulary_after new_tokens woken_ids stranded_ids recycled_ids
        renamed_specials target all_text premium_before premium_after byte_fallback_share_after
        unknown_share_after examples_before examples_after neighbours other_scripts_changed
        more_neighbours corpora remaining_findings notes""",
    tokenizer.TokenCounts: "text estimate before after change_range",
    tokenizer.CorpusCounts: "source language share held_out_bytes new_tokens before after",
    tokenizer.Replacement: "id old_token new_token",
    tokenizer.PromiseCheck: "number name status detail",
    quality.Initialization: """method rows parameters_before parameters_after tied_before
        tied_after seconds adapter rows_after loss_ratio untying_gain distillation stretch""",
    quality.Distillation: """teacher_weight exchanges tokens_offered tokens_dropped larger_sizes
        tried probe lora_layers steps tokens""",
    quality.TriedSize: "new_tokens saving reading loss_change passed",
    quality.LargerSize: "new_tokens saving budget_seconds",
    quality.Calibration: """method device budget_seconds seconds steps tokens real_text
        replay_source losses kept_step skipped_steps control text_bytes replay_bytes writing""",
    quality.Writing: "weight loss_change misquoted passed",
    quality.Control: "matched seconds steps tokens",
    quality.Evaluation: """verdict explanation losses corpus_losses speeds generation chat skills
        embeddings margins logits""",
    quality.Loss: "text source bytes before after change_interval control control_interval",
    quality.Speed: "text before after",
    quality.Generation: """prompt_bytes prompt_seconds kv_cache_bytes new_token_share valid_utf8
        in_script looping chrf chrf_sentences written_tokens""",
    quality.BeforeAfter: "before after interval",
    quality.ChatCheck: "name status detail",
    quality.Skill: "name measure prompts status before after kept kept_interval broken_answers",
    quality.Agreement: "text passages cosine low_cosine shared_neighbours identical",
    quality.Margins: "target regression generation skill",
    quality.LogitsFingerprint: "sums exact weights",
}
"""None of these holds the user's text or money. `public.py` takes their files' names out."""

PRIVATE: dict[type[Record], str] = {
    JobRequest: "price monthly_tokens tests versus prices monthly_requests gpu_price",
    tokenizer.Diagnosis: "billed",
    text.TextUsed: "left_unread",
    text.ChatsRead: "fields",
    tokenizer.ForecastPoint: "cost_per_1000_pages monthly_saving billed_saving",
    tokenizer.Rebuild: "names_and_numbers names_left_out",
    quality.Evaluation: "samples answers tests",
}
"""These are published with their defaults. A test fails on a field that is in neither list."""
