# SAC for discrete actions (Christodoulou 2019). It computes the exact expectation over actions instead of sampling one.
extends: sac.yaml

components:
  critic:       {type: DiscreteQNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation,
                 encoder: $encoder, scaler: $obs_scaler, ensemble: 2}
  over_actions: {type: OverActions}

flows:
  learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
    - obs_scaler.calibrate(obs)
    - reward_scaler.calibrate(reward)
    - scaled_reward = reward_scaler(reward)
    - alpha = temperature()
    - next_log_probs = actor.all_log_probs(next_obs)
    - next_values = target(next_obs)
    - next_q, next_log_prob = over_actions(next_values, next_log_probs)
    - next_value = soft_value(next_q, next_log_prob, alpha)
    - q = critic.of(obs, action)
    - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
    - critic_optimizer.minimize(critic_loss)
    - log_probs = actor.all_log_probs(obs)
    - values = critic(obs)
    - new_q, log_prob = over_actions(values, log_probs)
    - actor_loss = policy_loss(new_q, log_prob, alpha)
    - temperature_loss, entropy = temperature.loss(log_prob)
    - actor_optimizer.minimize(actor_loss, temperature_loss, actor_penalty)
    - target.update()
    - return td_error
