# DIAYN (Eysenbach et al. 2019): rewards states from which a discriminator can infer the skill.
extends: method.yaml

components:
  model:      {type: SkillDiscriminator, state: $sensed, skill: $skill, hidden: $hidden}
  likelihood: {type: LikelihoodLoss}
  reward:     {type: DiscriminabilityReward, model: $model}

flows:
  fit(window, held, weight=1):
    - _, next_states = sense(window)
    - model.observe(next_states)
    - log_prob = model.log_prob(next_states, held)
    - accuracy = model.accuracy(next_states, held)
    - model_loss = likelihood(log_prob, weight)
    - optimizer.minimize(model_loss)
  pay(window, held):
    - _, next_states = sense(window)
    - rewards = reward(next_states, held)
    - return rewards
