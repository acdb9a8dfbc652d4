# Any off-policy learner behind a recurrent encoder of the episode so far. The critic loss trains the encoder.
extends: off_policy.yaml

params:
  cell: gru
  cell_size: 64
  unroll: 8                    # training steps per sequence; `batch_size` counts sequences
  burn_in: 4                   # preceding steps, which only refresh the stored hidden state
  batch_size: 32
  capacity: 200_000

components:
  recurrence: {type: RecurrentEncoder, input: $env.observation_space, action: $action, cell: $cell, size: $cell_size,
               scale_input: true}
  learner:    {observation: $recurrence.output_space, critic_optimizer: {of: [$learner.critic, $recurrence]}}
  sampler:    {length: $unroll, burn_in: $burn_in}
  returns:    {type: SequenceReturns, gamma: $gamma, n_step: $n_step}

state:
  hidden_state: $recurrence.hidden_space
  carry: $recurrence.carry_space
  last_action: $action

events:
  choose:
    do:
      - carry = recurrence.carry(hidden_state, last_action)
      - encoding, hidden_state = recurrence(obs, carry)
      - last_action = learner.act(encoding)
      - return last_action
  remember:
    do:
      - memory.add(obs=obs, action=action, reward=reward, next_obs=next_obs, carry=carry)
  train:
    do:
      - window = sampler.sample($batch_size)
      - recurrence.calibrate(window.obs)
      - encoding = recurrence.unroll(window)
      - batch = returns(window, encoding)
      - td_error = learner.learn(batch.obs, batch.action, batch.reward, batch.discount, batch.next_obs, batch.weight)
      - priority = returns.priority(window, td_error)
      - sampler.update(window.index, priority) if $prioritized
