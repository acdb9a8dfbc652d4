version: 1
env:
  id: skillwire/StochasticChain-v0
  count: 2
  max_episode_steps: 14
run:
  steps: 90
  eval_every: 0
  eval_episodes: 0
  threads: 1
  log_every: 30
params:
  period: 3
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.001, end: 0.0001, steps: 90}
  tau: 0.01
  batch_size: 8
  gamma: 0.99
  capacity: 64
  warmup_steps: 40
  updates_per_step: 0.2
spaces:
  observation: $env.observation_space
components:
  memory: {type: Replay, capacity: $capacity}
  subgoals: {type: PredicateGoals, observation: $observation}
  worker:
    use:
      params:
        name: worker
        attempts: $parent.period
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: 0.95
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
      spaces:
        observation: $parent.observation
        action: $env.action_space
      components:
        memory: $parent.memory
        goals: $parent.subgoals
        view: {type: GoalView, input: $observation, goals: $goals, normalize: false}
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
              epsilon: 1
              double: true
              dueling: false
              loss: squared
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler}
              critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, dueling: $dueling}
              target: {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
              explore: {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              bootstrap: {type: GreedyValue, double: $double}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, clip: $return_range, scaler: $reward_scaler}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr, max_grad_norm: 10}
            flows:
              act(obs, greedy=false):
                - greedy_action = critic.best(obs)
                - epsilon_greedy_action = explore(greedy_action, greedy)
                - action = warmup(epsilon_greedy_action)
                - return action
              mode(obs):
                - action = critic.best(obs)
                - return action
              score(obs, action):
                - advantage = critic.advantage(obs, action)
                - return advantage
              value(obs, action):
                - scaled_q = critic.lowest(obs, action)
                - q = reward_scaler.restore(scaled_q)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - obs_scaler.calibrate(obs)
                - reward_scaler.calibrate(reward)
                - scaled_reward = reward_scaler(reward)
                - target_values = target(next_obs)
                - online_values = critic(next_obs)
                - next_value = bootstrap(target_values, online_values)
                - q = critic.of(obs, action)
                - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss, actor_penalty)
                - target.update()
                - return td_error
        patience: {type: Attempts, goals: $goals, limit: $attempts, until_reached: true}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}}
        relabel: {type: Chain}
        reward: {type: SparseGoalReward, goals: $parent.subgoals, reached: 0.99, missed: -0.01, ends_with_episode: true}
        fold: {type: FoldSpan, gamma: $gamma}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
        act(obs, offer, fresh, due=true, calm=false):
          - view.observe(obs)
          - target = goals.target(obs, offer) if fresh
          - tries = patience.restart() if fresh
          - renewed = either(fresh)
          - chose = either(fresh, due)
          - policy_input = view(obs, target)
          - choice = learner.act(policy_input, calm) if chose
          - testing = tester(calm) if chose
          - return choice, chose, testing
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
          - span = relabel(drawn)
          - rewards, ended = reward(span)
          - batch = fold(span, rewards, ended)
          - policy_input = view(batch.obs, batch.target)
          - next_policy_input = view(batch.next_obs, batch.target)
          - log(reward=batch.reward)
          - return batch, policy_input, next_policy_input
        learn_from(drawn):
          - batch, policy_input, next_policy_input = prepare(drawn)
          - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
          - return td_error
        learn():
          - span = spans.sample($batch_size)
          - td_error = learn_from(span)
          - spans.update(span.index, td_error) if $prioritized
  top:
    use:
      params:
        name: top
        attempts: 1
        hidden: $parent.hidden
        lr: $parent.lr
        tau: $parent.tau
        gamma: $parent.gamma
        batch_size: $parent.batch_size
        warmup_steps: $parent.warmup_steps
        prioritized: false
        below: $parent.worker
      spaces:
        observation: $parent.observation
        action: $below.goals.space
      components:
        memory: $parent.memory
        goals: {type: NoGoals}
        view: {type: GoalView, input: $observation, goals: $goals, normalize: false}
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
              epsilon: {type: GatedSchedule, gate: $parent.parent.success, schedule: {type: LinearSchedule, start: 1, end: 0.05, steps: 59}}
              double: true
              dueling: false
              loss: squared
            spaces:
              observation: $parent.view.output_space
              action: $parent.action
            components:
              obs_scaler: {type: ObservationScaler, input: $observation}
              reward_scaler: {type: RewardScaler}
              critic: {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, dueling: $dueling}
              target: {type: TargetNetwork, of: $critic, tau: $tau, every: $target_every}
              explore: {type: EpsilonGreedy, action: $action, epsilon: $epsilon}
              warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
              bootstrap: {type: GreedyValue, double: $double}
              return_range: {type: Chain}
              td_loss: {type: TDLoss, kind: $loss, clip: $return_range, scaler: $reward_scaler}
              critic_optimizer: {type: Adam, of: $critic, lr: $lr, max_grad_norm: 10}
            flows:
              act(obs, greedy=false):
                - greedy_action = critic.best(obs)
                - epsilon_greedy_action = explore(greedy_action, greedy)
                - action = warmup(epsilon_greedy_action)
                - return action
              mode(obs):
                - action = critic.best(obs)
                - return action
              score(obs, action):
                - advantage = critic.advantage(obs, action)
                - return advantage
              value(obs, action):
                - scaled_q = critic.lowest(obs, action)
                - q = reward_scaler.restore(scaled_q)
                - return q
              learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
                - obs_scaler.calibrate(obs)
                - reward_scaler.calibrate(reward)
                - scaled_reward = reward_scaler(reward)
                - target_values = target(next_obs)
                - online_values = critic(next_obs)
                - next_value = bootstrap(target_values, online_values)
                - q = critic.of(obs, action)
                - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
                - critic_optimizer.minimize(critic_loss, actor_penalty)
                - target.update()
                - return td_error
        patience: {type: Attempts, goals: $goals, limit: $attempts, longest: $below.patience.ticks}
        either: {type: AnyOf}
        tester: {type: SubgoalTest}
        spans: {type: Spans, of: $memory, level: $name, longest: $patience.longest, prioritized: $prioritized, beta: {type: LinearSchedule, start: 0.4, end: 1, steps: 90}, below: $below.name, below_attempts: $below.attempts}
        relabel: {type: Chain}
        reward: {type: TaskReward}
        fold: {type: FoldSpan, gamma: $gamma, rewards: discounted}
      state:
        target: $goals.target_space
        tries: int
        renewed: bool
        chose: bool
        choice: $action
        testing: bool
      flows:
        poll(obs, tried=true):
          - tries, is_finished, reached = patience(tries, tried, obs, target)
          - ended = patience.ended(is_finished)
          - log(goals_reached=reached) if ended
          - needs_goal = patience.due(is_finished)
          - return needs_goal
        act(obs, offer, fresh, due=true, calm=false):
          - view.observe(obs)
          - target = goals.target(obs, offer) if fresh
          - tries = patience.restart() if fresh
          - renewed = either(fresh)
          - chose = either(fresh, due)
          - policy_input = view(obs, target)
          - choice = learner.act(policy_input, calm) if chose
          - testing = tester(calm) if chose
          - return choice, chose, testing
        score(obs, aim, action):
          - policy_input = view(obs, aim)
          - action_score = learner.score(policy_input, action)
          - return action_score
        value(obs, aim, action):
          - policy_input = view(obs, aim)
          - q = learner.value(policy_input, action)
          - return q
        prepare(drawn):
          - span = relabel(drawn)
          - rewards, ended = reward(span)
          - batch = fold(span, rewards, ended)
          - policy_input = view(batch.obs, batch.target)
          - next_policy_input = view(batch.next_obs, batch.target)
          - log(reward=batch.reward)
          - return batch, policy_input, next_policy_input
        learn_from(drawn):
          - batch, policy_input, next_policy_input = prepare(drawn)
          - td_error = learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input, batch.weight)
          - return td_error
        learn():
          - span = spans.sample($batch_size)
          - td_error = learn_from(span)
          - spans.update(span.index, td_error) if $prioritized
  success: {type: GoalSuccess, goals: $subgoals.space}
  visits: {type: StateVisits, states: $observation}
events:
  choose:
    at: act
    do:
      - worker_done = worker.poll(obs)
      - top_done = top.poll(obs, worker_done)
      - goal, is_new, _ = top.act(obs, null, top_done, worker_done)
      - is_greedy = success.greedy(goal)
      - action, _, _ = worker.act(obs, goal, is_new, calm=is_greedy)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, reward=reward, next_obs=next_obs, worker=worker.state, top=top.state)
  train_worker:
    at: {after: $warmup_steps, rate: $updates_per_step}
    do:
      - worker.learn()
  train_top:
    at: {after: $warmup_steps, rate: $updates_per_step, per: 2}
    do:
      - is_open = success.is_open()
      - top.learn() if is_open
  review:
    at: step
    do:
      - visits.record(next_obs)
      - _, is_finished, reached = worker.patience(worker.tries, true, next_obs, worker.target)
      - option_ended = worker.either(is_finished, done)
      - success.record(worker.target, reached) if option_ended
modes:
  watch:
    events: [choose]
    probes:
      subgoals: {type: SuccessByGoal, of: $success}
      visits: $visits
