"""Measure [lens width, bridge, lens height, total width] in millimetres from the geometry in an exported file."""

import re
from xml.etree import ElementTree

import ezdxf
import numpy as np
import trimesh

from glasses.frame.front import compute_surface_z


def measure_outlines(lens_outlines, all_outlines):
    left, right = sorted(lens_outlines, key=lambda outline: outline[:, 0].mean())
    width, height = np.ptp(right, axis=0)
    return [width, right[:, 0].min() - left[:, 0].max(), height, np.ptp(np.vstack(all_outlines)[:, 0])]


def measure_svg(path):
    root = ElementTree.parse(path).getroot()
    assert [root.get("width"), root.get("height")] == [f"{side}mm" for side in root.get("viewBox").split()[2:]]
    front_outlines, lens_outlines = (
        [np.array(re.findall(r"([-\d.]+),([-\d.]+)", ring), float) for ring in element.get("d").split("M")[1:]]
        for element in (root.find("*[@id='front']"), root.find("*[@id='lenses']"))
    )
    return measure_outlines(lens_outlines, front_outlines + lens_outlines)


def measure_dxf(path):
    document = ezdxf.readfile(path)
    assert document.units == ezdxf.units.MM and not document.audit().has_errors
    front_outlines, lens_outlines = (
        [np.array(line.get_points("xy")) for line in document.modelspace().query(f"LWPOLYLINE[layer=='{layer}']")]
        for layer in ("FRONT", "LENSES")
    )
    return measure_outlines(lens_outlines, front_outlines + lens_outlines)


def measure_stl(path):
    """Flatten the solid, and measure its cross section through the bottom of the groove."""
    solid = trimesh.load(path)
    solid.vertices[:, 2] -= compute_surface_z(*solid.vertices[:, :2].T)
    segments = trimesh.intersections.mesh_plane(solid, [0, 0, 1], solid.bounds.mean(0) + np.array([0, 0, 0.001]))
    rings = sorted(
        (ring[:, :2] for ring in trimesh.load_path(segments).discrete), key=lambda ring: -np.ptp(ring, axis=0).prod()
    )
    return measure_outlines(rings[1:3], rings)
