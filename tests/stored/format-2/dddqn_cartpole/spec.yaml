version: 1
env:
  id: CartPole-v1
  count: 2
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  log_every: 60
params:
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.0025, end: 1e-05, steps: 90}
  tau: 0.05
  batch_size: 8
  gamma: 0.99
  n_step: 3
  capacity: 80
  warmup_steps: 40
  updates_per_step: 0.5
  prioritized: true
  double: true
  dueling: true
spaces:
  action: $env.action_space
components:
  learner:
    use:
      params:
        hidden: $parent.hidden
        activation: relu
        encoder:
        lr: $parent.lr
        tau: $parent.tau
        target_every: 1
        warmup_steps: $parent.warmup_steps
        epsilon: {type: LinearSchedule, start: 1, end: 0.05, steps: 18}
        double: $parent.double
        dueling: $parent.dueling
        loss: squared
      spaces:
        observation: $env.observation_space
        action: $parent.action
      components:
        critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, dueling: $dueling}
        target: {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
        explore: {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        bootstrap: {type: GreedyValue, double: $double}
        td_loss: {type: TDLoss, kind: $loss}
        critic_optimizer: {type: Adam, of: $critic, lr: $lr, max_grad_norm: 10}
      flows:
        act(obs, greedy=false):
          - best = critic.best(obs)
          - explored = explore(best, greedy)
          - action = warmup(explored)
          - return action
        mode(obs):
          - action = critic.best(obs)
          - return action
        score(obs, action):
          - advantage = critic.advantage(obs, action)
          - return advantage
        value(obs, action):
          - q = critic.lowest(obs, action)
          - return q
        learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
          - target_values = target(next_obs)
          - online_values = critic(next_obs)
          - next_value = bootstrap(target_values, online_values)
          - q = critic.of(obs, action)
          - critic_loss, td_error = td_loss(q, reward, discount, next_value, weight)
          - critic_optimizer.minimize(critic_loss, actor_penalty)
          - target.update()
          - return td_error
  memory: {type: Replay, capacity: $capacity}
  sampler: {type: WindowSampler, of: $memory, length: $n_step, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}}
  returns: {type: NStepReturns, gamma: $gamma}
events:
  choose:
    at: act
    do:
      - action = learner.act(obs)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, action=action, reward=reward, next_obs=next_obs)
  train:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - batch = returns(window)
      - td_error = learner.learn(batch.obs, batch.action, batch.reward, batch.discount, batch.next_obs, batch.weight)
      - sampler.update(batch.index, td_error) if $prioritized
