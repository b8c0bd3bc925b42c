"""Frame export to SVG, DXF, STL and GLB."""

import itertools
from xml.etree import ElementTree

import ezdxf
import numpy as np
import pytest
import shapely
import trimesh

from eyebase.errors import InputError, OutputError
from glasses import Design, from_link, to_link
from glasses.design.controls import CONTROLS
from glasses.design.design import RIMS
from glasses.subspace.styles import normalize_for_sliders
from tests.support.export_measurement import measure_dxf, measure_stl, measure_svg

OPEN_RIMS = "half", "rimless"


def project_to_front_view(triangles):
    polygons = shapely.polygons(triangles[..., :2])
    return shapely.union_all(polygons[shapely.is_valid(polygons)]).buffer(0.01)  # an edge-on triangle is invalid


def read_size_note(path):
    if path.suffix == ".svg":
        return " ".join(ElementTree.parse(path).getroot().itertext())
    if path.suffix == ".dxf":
        return " ".join(text.dxf.text for text in ezdxf.readfile(path).modelspace().query("TEXT"))
    return str(trimesh.load(path).metadata)


@pytest.mark.parametrize(("rim", "material"), list(zip(RIMS, itertools.cycle(["gloss", "gold"]))))
def test_exported_geometry_and_dimension_labels_match_the_report(models, fitting, tmp_path, rim, material):
    design = fitting.resolve(Design({"size": 0.6, "cat_eye": 0.5, "thickness": -0.4}, rim=rim, material=material))
    sizes = fitting.report(design).sizes
    expected = pytest.approx([sizes.lens_width, sizes.bridge, sizes.lens_height, sizes.total_width], abs=0.2)
    measure_functions = {"svg": measure_svg, "dxf": measure_dxf} | ({} if rim in OPEN_RIMS else {"stl": measure_stl})
    for suffix, measure_file in measure_functions.items():
        models.export(design, tmp_path / f"frame.{suffix}")
        assert measure_file(tmp_path / f"frame.{suffix}") == expected, suffix
    svg_labels = ElementTree.parse(tmp_path / "frame.svg").findall(".//{*}text[@id]")
    assert [float(label.text) for label in svg_labels] == expected
    dimensions = ezdxf.readfile(tmp_path / "frame.dxf").modelspace().query("DIMENSION")
    entities = [entity for dimension in dimensions for entity in dimension.virtual_entities()]
    assert [float(entity.text) for entity in entities if entity.dxftype() == "MTEXT"] == expected


def test_stl_is_watertight_at_every_corner_of_the_control_space(models, tmp_path):
    path = tmp_path / "frame.stl"
    # The cycle has an odd length, so that each style gets both values of every control.
    styles = itertools.cycle([*itertools.product(RIMS, ("gloss", "gold")), ("full", "gloss")])
    for corner, (rim, material) in zip(itertools.product((-1, 1), repeat=6), styles, strict=False):
        models.export(Design(dict(zip(CONTROLS, corner, strict=True)), rim=rim, material=material), path)
        solid = trimesh.load(path)
        assert solid.is_volume and solid.body_count == (3 if rim == "rimless" else 1), (corner, rim, material)


@pytest.mark.parametrize("material", ["gloss", "gold"])
@pytest.mark.parametrize("rim", RIMS)
def test_each_format_has_a_rim_only_where_the_design_has_one(models, tmp_path, rim, material):
    design = Design(rim=rim, material=material)
    for suffix in ("dxf", "stl", "glb"):
        models.export(design, tmp_path / f"frame.{suffix}")
    dxf_view = shapely.Polygon()
    for outline in ezdxf.readfile(tmp_path / "frame.dxf").modelspace().query("LWPOLYLINE[layer=='FRONT']"):
        dxf_view ^= shapely.Polygon(outline.get_points("xy"))
    stl_view = project_to_front_view(trimesh.load(tmp_path / "frame.stl").triangles)
    parts = trimesh.load(tmp_path / "frame.glb").geometry
    glb_triangles = 1000 * np.vstack([parts[name].triangles for name in ("frame", "trim")])
    glb_view = project_to_front_view(glb_triangles[glb_triangles[..., 2].min(1) > 5])  # without the temples
    lens = models.compute_shape(design).lens
    top, bottom = (shapely.Point(lens[select(lens[:, 1])]).buffer(1) for select in (np.argmax, np.argmin))
    for front_view in (dxf_view, stl_view, glb_view):
        assert (front_view.intersects(top), front_view.intersects(bottom)) == (rim != "rimless", rim not in OPEN_RIMS)
    assert dxf_view.buffer(1.6).contains(stl_view) and stl_view.buffer(0.5).contains(dxf_view)


def test_each_export_states_the_source_of_its_sizes(models, fitting, portrait, tmp_path):
    scaled_fitting = models.prepare(portrait, pd_mm="31/32")
    estimated_design = fitting.resolve(Design())
    sized_design = models.with_sizes(Design(), "48-20-145")
    for design, expected in (
        (Design(), "estimates"),
        (estimated_design, "estimates"),
        (scaled_fitting.resolve(estimated_design), "estimates"),  # a saved shape keeps its estimated millimetres
        (scaled_fitting.resolve(Design()), "typed pupillary distance"),
        (sized_design, "typed frame size"),
        (fitting.resolve(sized_design), "typed frame size"),
    ):
        design.save(tmp_path / "design.json")
        reloaded_design = from_link(to_link(Design.load(tmp_path / "design.json")))
        for suffix in ("svg", "dxf", "stl", "glb"):
            models.export(normalize_for_sliders(reloaded_design, models.subspace), tmp_path / f"frame.{suffix}")
            note = read_size_note(tmp_path / f"frame.{suffix}")
            assert expected in note and ("estimate" in note) == (expected == "estimates"), suffix


def test_half_rim_stl_has_a_groove_at_the_lens_outline(models, tmp_path):
    design = Design(rim="half")
    models.export(design, tmp_path / "frame.stl")
    lens = models.compute_shape(design).lens
    groove_bottom = lens[lens[:, 1].argmax()] + (0, 0.4)
    assert np.linalg.norm(trimesh.load(tmp_path / "frame.stl").vertices[:, :2] - groove_bottom, axis=1).min() < 0.05


def test_full_rim_stl_has_a_groove_around_the_opening(models, tmp_path):
    models.export(Design(), tmp_path / "frame.stl")
    opening_size = np.ptp(models.compute_shape(Design()).lens, axis=0)
    lens_width, _, lens_height, _ = measure_stl(tmp_path / "frame.stl")
    assert (lens_width, lens_height) - opening_size == pytest.approx([0.8, 0.8], abs=0.05)


def test_glb_contains_the_complete_frame_in_metres(models, tmp_path):
    designs = [Design(material="gold", lens="tinted", arm_mm=length_mm) for length_mm in (125, 150)]
    scenes = []
    for design in designs:
        models.export(design, tmp_path / "frame.glb")
        scenes.append(trimesh.load(tmp_path / "frame.glb"))
    assert (scenes[1].extents[2] - scenes[0].extents[2]) * 1000 == pytest.approx(25, abs=0.5)
    parts = scenes[0].geometry
    lens_width_mm = np.ptp(parts["left lens"].bounds[:, 0]) * 1000
    assert lens_width_mm == pytest.approx(models.report(designs[0]).sizes.lens_width, abs=0.2)
    assert parts["frame"].volume > 0
    assert (parts["frame"].visual.material.metallicFactor, parts["left lens"].visual.material.alphaMode) == (1, "BLEND")


def test_extreme_axis_values_give_a_watertight_stl_or_an_input_error(models, tmp_path):
    for axes in np.random.default_rng(0).choice([-6.0, 0, 6], (12, 16)):
        try:
            models.export(Design(axes=axes), tmp_path / "frame.stl")
        except InputError as error:
            assert "eigen-axes" in str(error)
        else:
            assert trimesh.load(tmp_path / "frame.stl").is_volume


def test_unsupported_suffix_is_rejected(models, tmp_path):
    with pytest.raises(OutputError, match=r"\.svg, \.dxf, \.stl, \.glb"):
        models.export(Design(), tmp_path / "me.jpg")
    assert not list(tmp_path.iterdir())
