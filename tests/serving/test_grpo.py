"""A few real steps of TRL's `GRPOTrainer`, straight from `chat-messages` rows and `reward`."""

import torch
from serving_support import AMELIE, CATALOG, IRON, UP, chat_tok, tagged, tiny_model
from transformers import AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

import recwiz_tok as rw

DIALOGUES = [[f"User: I liked {tagged(IRON)}", f"System: Then try {tagged(AMELIE)}"]] * 2


def test_the_model_learns_the_target_from_the_reward_alone(tmp_path):
    plain = rw.BaseTokenizer.from_recipe("chat-messages", catalog=CATALOG, items="token")
    rows = plain.prepare(DIALOGUES, examples="recommend", for_generation=True).to_dataset()
    tok, reward, calls = chat_tok("token"), rw.reward(plain, "mrr@3"), []
    tok.export(tmp_path / "serve")
    model, prompt = tiny_model(tok, initializer_range=0.02), tok.encode_dialogue(DIALOGUES[0][:1], return_tensors="pt")

    def chances():
        with torch.no_grad():
            following = model(prompt["input_ids"]).logits[0, -1].softmax(0)
        return [following[tok.convert_tokens_to_ids(f"<item_{item}>")].item() for item in (AMELIE, UP)]

    def witness(prompts, completions, targets, **others):
        calls.append((prompts, completions, targets, reward(completions=completions, targets=targets, **others)))
        return [0.0] * len(prompts)

    before = chances()
    batch = {"per_device_train_batch_size": 64, "num_generations": 64, "max_completion_length": 4}
    quiet = {"report_to": "none", "save_strategy": "no", "logging_steps": 1, "disable_tqdm": True}
    cpu = {"use_cpu": True, "bf16": False, "activation_checkpointing": False}
    settings = GRPOConfig(str(tmp_path), max_steps=12, learning_rate=0.05, **batch, **quiet, **cpu)
    stock = AutoTokenizer.from_pretrained(tmp_path / "serve")
    trainer = GRPOTrainer(model, [reward, witness], settings, rows, processing_class=stock)
    trainer.train()

    for (prompts, completions, targets, values), logged in zip(calls, trainer.state.log_history, strict=False):
        assert prompts == [[{"role": "user", "content": "I liked <item_1>"}]] * 64 and targets == [[AMELIE]] * 64
        assert all("<item_3>" in own[0]["content"] for own, value in zip(completions, values, strict=True) if value)
        assert abs(logged["rewards/mrr@3/mean"] - sum(values) / 64) < 1e-6
    after = chances()
    assert len(calls) == 12 and after[0] > 10 * before[0] and after[1] < 2 * before[1]
    assert rw.recommend(model, tok, prompt, k=1) == [[AMELIE]]
