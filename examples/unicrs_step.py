"""UniCRS-style steps: RoBERTa and the entities make a soft prompt for GPT-2, whose last state scores the items.

The models are tiny and untrained, so that this runs anywhere. Usage: python examples/unicrs_step.py [DIALOGUES]
"""

import sys

import torch
from transformers import GPT2Config, GPT2Model, RobertaConfig, RobertaModel

import recwiz_tok as rw

corpus = rw.read_corpus(sys.argv[1] if sys.argv[1:] else rw.sample_folder())
tok = rw.BaseTokenizer.from_recipe("unicrs-rec", catalog=corpus.catalog)
batch = next(tok.prepare(corpus).batches(8, shuffle=True, seed=0, return_tensors="pt"))

torch.manual_seed(0)
sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
gpt2 = GPT2Model(GPT2Config(vocab_size=len(tok.tokenizers["context"]), **sizes))
roberta = RobertaModel(RobertaConfig(vocab_size=len(tok.tokenizers["prompt"]), intermediate_size=64, **sizes))
entities = torch.nn.Embedding(tok.num_entities, 32, padding_idx=tok.pad_entity_id)
optimizer = torch.optim.Adam(torch.nn.ModuleList([gpt2, roberta, entities]).parameters(), lr=3e-3)

for step in range(5):
    text = roberta(**tok.model_inputs(batch, "prompt")).last_hidden_state[:, :1]
    prompt = torch.cat([text, entities(batch["entities"])], dim=1)
    prompt_mask = torch.nn.functional.pad((batch["entities"] != tok.pad_entity_id).long(), (1, 0), value=1)
    context = tok.model_inputs(batch, "context")
    states = gpt2(
        inputs_embeds=torch.cat([prompt, gpt2.wte(context["input_ids"])], dim=1),
        attention_mask=torch.cat([prompt_mask, context["attention_mask"]], dim=1),
    ).last_hidden_state
    last = states[torch.arange(len(states)), prompt.shape[1] + context["attention_mask"].sum(1) - 1]
    loss = torch.nn.functional.cross_entropy(last @ entities.weight.T, batch["rec_labels"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss: {loss.item():.4f}")
