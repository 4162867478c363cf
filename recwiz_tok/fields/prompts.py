"""Each row's system prompt: its dialogue's own or the recipe's, and then what `prompt_template` writes."""

from recwiz_tok.fields.base import Job
from recwiz_tok.fields.item_lists import ItemList
from recwiz_tok.fields.item_template import ItemTemplate


def templated(job: Job) -> list[str]:
    """What the recipe's `prompt_template` writes for each row."""
    if job.prompt_template is None:
        return [""] * len(job.examples)
    template = ItemTemplate.of(job.prompt_template, job.engine, "prompt_template")
    lists = {field.variable: field.lists(job).tolist() for field in job.fields if isinstance(field, ItemList)}
    return [template.render({name: rows[row] for name, rows in lists.items()}) for row in range(len(job.examples))]


def row_prompts(job: Job, default: str | None) -> list[str | None]:
    fallback = job.engine.guard(default) if default else None
    own = [job.corpus.system_prompts[dialogue] or fallback for dialogue in job.dialogues.tolist()]
    if job.prompt_template is None:
        return own
    return ["\n\n".join(filter(None, parts)) or None for parts in zip(own, templated(job), strict=True)]
