<mujoco>
  <option gravity="0 0 0"/>
  <worldbody>
    <body pos="5 6 1"><freejoint/><geom size="0.1"/></body>
    <body pos="1 2 1">
      <freejoint/><geom size="0.2"/>
      <body pos="0.3 0 0"><joint name="hip" damping="1"/><geom size="0.1" pos="0.2 0 0"/></body>
    </body>
  </worldbody>
  <actuator><general joint="hip" dyntype="filter" dynprm="0.1" ctrlrange="-1 1"/></actuator>
  <keyframe><key act="0.5"/></keyframe>
</mujoco>
