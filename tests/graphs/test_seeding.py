import torch

from graphs.seeding import fork_seeded_rng, get_global_rng_state, set_global_rng_state


def test_global_rng_state_includes_gpu_generator(monkeypatch):
    if torch.cuda.is_available():
        torch.cuda.init()
    else:
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "default_generators", (torch.Generator(),))
    generator = torch.cuda.default_generators[0]

    def sample_values():
        return torch.rand(3, generator=generator, device=generator.device).tolist()

    state = get_global_rng_state()
    with fork_seeded_rng(1):
        seeded_values = sample_values()
    values = sample_values()
    set_global_rng_state(state)
    with fork_seeded_rng(1):
        assert sample_values() == seeded_values
    assert sample_values() == values != seeded_values
