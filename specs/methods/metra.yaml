# METRA (Park et al. 2024): LSD with a temporal constraint. The embedding moves by at most 1 per env step, so a large
# distance in it implies many steps.
extends: lsd.yaml

params: {reward_scale: 1}

components:
  model:      {spectral: false, normalize: true}
  constraint: {type: StepConstraint}
  optimizer:  {of: [$model, $constraint]}

flows:
  fit(window, held, weight=1):
    - states, next_states = sense(window)
    - model.observe(states, next_states)
    - embedding_delta = model.move(states, next_states)
    - model_loss = alignment(embedding_delta, held, window.valid, weight)
    - one_step_delta = model.move(states, next_states, 1)
    - penalty, _dual_loss, dual = constraint(one_step_delta, weight)
    - optimizer.minimize(model_loss, penalty, _dual_loss)
