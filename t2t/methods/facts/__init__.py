"""Which facts a model knows, by cloze prompts: LAMA, LAMA-UHN, LPAQA and ParaRel."""
