"""Train a small entity-aware recommender on the CPU, and compare its Recall@k with popularity's on other dialogues.

Usage: python examples/train_recommender.py [DIALOGUES] [--test OTHER_DIALOGUES]
"""

import argparse

import numpy as np
import torch
from torch import nn

import recwiz_tok as rw


class Recommender(nn.Module):
    """Scores every entity from the entities and the words of the dialogue so far, the latest counting most."""

    def __init__(self, words: int, entities: int, pad_entity: int, prior: torch.Tensor, width: int = 128) -> None:
        super().__init__()
        self.words, self.entities = nn.Embedding(words, width), nn.Embedding(entities, width)
        nn.init.normal_(self.words.weight, std=0.01)
        nn.init.normal_(self.entities.weight, std=0.01)
        self.prior, self.pad_entity, self.dropout = nn.Parameter(prior), pad_entity, nn.Dropout(0.3)

    @staticmethod
    def recent(vectors: torch.Tensor, present: torch.Tensor, decay: float) -> torch.Tensor:
        weights = present * decay ** (present.sum(1, keepdim=True) - present.cumsum(1))
        return (vectors * weights[..., None]).sum(1) / weights.square().sum(1, keepdim=True).sqrt().clamp(min=1)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        said = self.recent(self.words(batch["input_ids"]), batch["attention_mask"], 0.98)
        named = self.recent(self.entities(batch["entities"]), batch["entities"] != self.pad_entity, 0.8)
        return self.dropout(said + named) @ self.entities.weight.T + self.prior


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", nargs="?", default=rw.sample_folder())
    parser.add_argument("--test", help="by default a fifth of the dialogues")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("-k", type=int, default=50)
    args = parser.parse_args()

    train, test = (
        rw.read_corpora([args.dialogues, args.test]) if args.test else rw.read_corpus(args.dialogues).split(0.8, 0.2)
    )
    tok = rw.BaseTokenizer.from_recipe("kbrd-rec", corpus=train, model_max_length=128)
    examples = tok.prepare(train, examples="recommend-new")
    held_out = tok.prepare(test, examples="recommend-new")
    popularity = torch.from_numpy(np.bincount(train.entity_ids, minlength=tok.num_entities)).float()

    torch.manual_seed(0)
    model = Recommender(len(tok), tok.num_entities, tok.pad_entity_id, (popularity + 0.5).log())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(args.epochs):
        for batch in examples.batches(64, shuffle=True, seed=0, epoch=epoch, return_tensors="pt"):
            loss = nn.functional.cross_entropy(model(batch), batch["rec_labels"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    model.eval()
    for name, score in (("popularity", lambda batch: popularity.repeat(len(batch["entities"]), 1)), ("model", model)):
        metrics = rw.RankingMetrics(tok.catalog, ks=[args.k])
        for batch in held_out.batches(256, return_tensors="pt"):
            # Under recommend-new, what was mentioned is never the answer. Both rankers may use that.
            metrics.update(score(batch).detach().scatter(1, batch["entities"], -1e9), batch["rec_labels"])
        print(f"{name} recall@{args.k}: {metrics.result()[f'recall@{args.k}']:.4f}")


if __name__ == "__main__":
    main()
