import shutil

import imageio.v3 as imageio
import mujoco
import numpy as np
import pytest

from components.envs.adapters.model_files import read_model_files
from graphs.io import write_files

TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.mark.parametrize("is_absolute", [False, True])
def test_read_model_files_gives_self_contained_copy(write, tmp_path, is_absolute):
    project = tmp_path / "project"
    prefix = f"{project}/scene/" if is_absolute else ""
    write("project/meshes/body.obj", TETRAHEDRON)
    write("project/meshes/unused.obj", TETRAHEDRON)
    write("project/scene/tool/tip.obj", TETRAHEDRON)
    for name in ("meshes/terrain.png", "scene/skin.png"):
        imageio.imwrite(project / name, np.eye(4, dtype=np.uint8) * 255)
    write("project/scene/parts/body.xml", f'<mujoco><asset><mesh file="{prefix}../meshes/body.obj"/></asset></mujoco>')
    write(
        "project/scene/tool/tool.xml",
        '<mujoco><asset><mesh file="tip.obj"/></asset><worldbody>'
        '<body name="tip"><geom type="mesh" mesh="tip"/></body></worldbody></mujoco>',
    )
    model_path = write(
        "project/scene/scene.xml",
        f"""
        <mujoco>
          <!-- not well-formed -- <mesh file="unused.obj"/> -->
          <compiler meshdir="{prefix}../meshes"/>
          <include file="{prefix}parts/body.xml"/>
          <asset>
            <texture name="skin" type="2d" file='{prefix}skin.png'/>
            <hfield name="terrain" file="terrain.png" size="1 1 1 1"/>
            <model name="tool" file="{prefix}tool/tool.xml"/>
          </asset>
          <worldbody><body><attach model="tool" body="tip" prefix="tool"/></body></worldbody>
        </mujoco>
        """,
    )
    files = {str(path.relative_to(project)): content for path, content in read_model_files(model_path).items()}
    write_files(tmp_path / "copy", files)
    shutil.rmtree(project)
    model = mujoco.MjModel.from_xml_path("copy/scene/scene.xml")
    assert model.nmesh == 2
    assert model.ntex == 1
    assert model.nhfield == 1
    assert "meshes/unused.obj" not in files
