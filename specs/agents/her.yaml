# Hindsight experience replay (Andrychowicz et al. 2017), for any off-policy learner and any goal-conditioned env.
extends: off_policy.yaml

params:
  gamma: 0.98
  strategy: future
  relabel_share: 0.8           # the fraction of each batch that gets a hindsight goal

components:
  gap:        {type: GoalGap, input: $env.observation_space}
  normalizer: {type: ObservationNormalizer, input: $gap.output_space, clip: 5}
  possible:   {type: ReturnRange, gamma: $gamma}
  # Only learners without an entropy bonus read `return_range`: soft values can lie outside it.
  learner:    {observation: $normalizer.output_space, components: {return_range: $parent.possible}}
  sampler:
    {type: HindsightSampler, of: $memory, make_env: $env.make, strategy: $strategy, share: $relabel_share,
     length: $n_step, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 100%}}

flows:
  see(obs):                    # preprocesses an observation for the policy
    - augmented_obs = gap(obs)
    - policy_input = normalizer(augmented_obs)
    - return policy_input

events:
  choose:
    do:
      - policy_input = see(obs)
      - action = learner.act(policy_input)
      - return action
  remember:
    do:
      - memory.add(obs=obs, action=action, reward=reward, next_obs=next_obs, info=info)
  train:
    do:
      - window = sampler.sample($batch_size)
      - possible.observe(window.reward)
      - batch = returns(window)
      - augmented_obs = gap(batch.obs)
      - normalizer.update(augmented_obs)   # updated here so that the statistics include relabeled goals
      - policy_input = normalizer(augmented_obs)
      - next_policy_input = see(batch.next_obs)
      - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
      - sampler.update(batch.index, td_error) if $prioritized
