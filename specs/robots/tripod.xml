<!-- A round body on three legs, each with spring-loaded hip and knee joints. -->
<mujoco model="tripod">
  <option timestep="0.01" integrator="implicitfast"/>
  <statistic extent="2"/>
  <default>
    <joint armature="0.2" damping="2" stiffness="60"/>
    <geom type="capsule" size="0.06" density="200" rgba="0.15 0.4 0.9 1" contype="0" conaffinity="0"/>
    <motor ctrlrange="-1 1" gear="60"/>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.9 0.9 0.9" rgb2="0.7 0.75 0.8" width="64" height="64"/>
    <material name="floor" texture="tiles" texrepeat="50 50"/>
  </asset>
  <worldbody>
    <light directional="true" pos="0 0 5" dir="0 0 -1"/>
    <geom type="plane" size="50 50 1" material="floor" rgba="1 1 1 1" conaffinity="1"/>
    <body name="torso" pos="0 0 0.55">
      <freejoint/>
      <geom type="sphere" size="0.2" contype="1"/>
      <body euler="0 0 0">
        <geom fromto="0 0 0 0.3 0 0"/>
        <body pos="0.3 0 0">
          <joint name="front_hip" axis="0 0 1" range="-45 45"/>
          <geom fromto="0 0 0 0.3 0 0"/>
          <body pos="0.3 0 0">
            <joint name="front_knee" axis="0 1 0" range="-35 25"/>
            <geom fromto="0 0 0 0.3 0 -0.35" contype="1"/>
          </body>
        </body>
      </body>
      <body euler="0 0 120">
        <geom fromto="0 0 0 0.3 0 0"/>
        <body pos="0.3 0 0">
          <joint name="left_hip" axis="0 0 1" range="-45 45"/>
          <geom fromto="0 0 0 0.3 0 0"/>
          <body pos="0.3 0 0">
            <joint name="left_knee" axis="0 1 0" range="-35 25"/>
            <geom fromto="0 0 0 0.3 0 -0.35" contype="1"/>
          </body>
        </body>
      </body>
      <body euler="0 0 240">
        <geom fromto="0 0 0 0.3 0 0"/>
        <body pos="0.3 0 0">
          <joint name="right_hip" axis="0 0 1" range="-45 45"/>
          <geom fromto="0 0 0 0.3 0 0"/>
          <body pos="0.3 0 0">
            <joint name="right_knee" axis="0 1 0" range="-35 25"/>
            <geom fromto="0 0 0 0.3 0 -0.35" contype="1"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="front_hip"/>
    <motor joint="front_knee"/>
    <motor joint="left_hip"/>
    <motor joint="left_knee"/>
    <motor joint="right_hip"/>
    <motor joint="right_knee"/>
  </actuator>
</mujoco>
