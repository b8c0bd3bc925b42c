"""The eyeball: a scleral and a corneal sphere, and an iris plane behind the refracting cornea. Vectors are 3 x N."""

import numpy as np

from eyeseg.labels import BACKGROUND, IRIS, PUPIL, SCLERA, Array
from eyeseg.renderer.person import PersonAppearance, sample_texture
from eyeseg.renderer.scene import Eye, EyeCamera, compute_axes
from eyeseg.renderer.shader_math import compute_gaussian, dot, normalize_vectors, smoothstep

_GLOBE_RADIUS_MM = 12.0
_CORNEA_RADIUS_MM = 7.8
_CORNEA_REFRACTIVE_INDEX = 1.376
_IRIS_BEHIND_LIMBUS_MM = 0.5
_SCLERA_COLOUR = np.array([[0.74], [0.7], [0.66]], np.float32)
_VEIN_COLOUR = np.array([[0.62], [0.25], [0.22]], np.float32)
_CANTHUS_COLOUR = np.array([[0.5], [0.19], [0.16]], np.float32)
_COLLARETTE_COLOUR = np.array([[0.16], [0.08], [0.025]], np.float32)


def trace_eyeball(eye: Eye, person: PersonAppearance, camera: EyeCamera, rays: Array) -> tuple[Array, Array, Array]:
    """Return the diffuse linear RGB (3 x N), the specular intensity (N) and the uint8 class (N) for 3 x N `rays`."""
    gaze_axes = compute_axes(eye.gaze_right_deg, eye.gaze_up_deg)
    origin = (gaze_axes @ camera.origin)[:, None]
    rays = gaze_axes @ rays
    iris_radius_mm = person.iris_radius_mm
    limbus_z = (_GLOBE_RADIUS_MM**2 - iris_radius_mm**2) ** 0.5
    cornea_z = limbus_z - (_CORNEA_RADIUS_MM**2 - iris_radius_mm**2) ** 0.5
    globe_points, hits_globe = _intersect_sphere(origin, rays, 0, _GLOBE_RADIUS_MM)
    cornea_points, hits_cornea = _intersect_sphere(origin, rays, cornea_z, _CORNEA_RADIUS_MM)
    hits_cornea &= cornea_points[2] > limbus_z
    cornea_centre = np.array([[0], [0], [cornea_z]], np.float32)
    normals = normalize_vectors(np.where(hits_cornea, cornea_points - cornea_centre, globe_points))

    refracted_rays = refract_rays(rays, normals, _CORNEA_REFRACTIVE_INDEX)
    iris_offset_z = limbus_z - _IRIS_BEHIND_LIMBUS_MM - cornea_points[2]
    x, y, _ = cornea_points + refracted_rays * iris_offset_z / np.minimum(refracted_rays[2], -0.05)
    radius_mm = np.hypot(x, y)
    cornea_classes = np.where(radius_mm < eye.pupil_mm / 2, PUPIL, IRIS)
    classes = np.where(hits_cornea, cornea_classes, np.where(hits_globe, SCLERA, BACKGROUND)).astype(np.uint8)

    irradiance = 0.55 + 0.5 * np.maximum(dot(normals, gaze_axes @ person.key_direction), 0)
    surface_points = np.where(hits_cornea, cornea_points, globe_points)
    sclera_weight = smoothstep(iris_radius_mm - 0.3, iris_radius_mm + 0.3, np.hypot(*surface_points[:2]))
    iris_colour = _shade_iris(person, radius_mm, np.arctan2(y, x), eye.pupil_mm / 2, camera.mm_per_px)
    colour = iris_colour + (_shade_sclera(person, globe_points) * irradiance - iris_colour) * sclera_weight**2
    canthus_weight = smoothstep(10.4, 11.8, np.abs(gaze_axes[:, 0] @ globe_points))
    colour += (_CANTHUS_COLOUR * person.skin_colour[0] ** 0.5 - colour) * canthus_weight
    return colour, _compute_specular(person, gaze_axes, rays, normals, hits_cornea), classes


def refract_rays(rays: Array, normals: Array, refractive_index: float) -> Array:
    """Apply Snell's law to 3 x N unit `rays` that pass from air into a denser medium."""
    cos_incident = -dot(rays, normals)
    cos_refracted = np.sqrt(1 - (1 - cos_incident**2) / refractive_index**2)
    return rays / refractive_index + (cos_incident / refractive_index - cos_refracted) * normals


def _intersect_sphere(origin: Array, rays: Array, centre_z: float, radius: float) -> tuple[Array, Array]:
    """Return each ray's first intersection with a sphere on the z axis, and whether it has one.

    A ray that misses returns its closest point to the sphere.
    """
    offset = origin - np.array([[0], [0], [centre_z]], np.float32)
    closest_distance = -dot(offset, rays)
    closest_point = offset + closest_distance * rays
    discriminant = radius**2 - dot(closest_point, closest_point)
    return origin + (closest_distance - np.sqrt(np.maximum(discriminant, 0))) * rays, discriminant > 0


def _shade_iris(
    person: PersonAppearance, radius_mm: Array, angle: Array, pupil_radius_mm: float, mm_per_px: float
) -> Array:
    """The texture stretches between the pupil's edge and the limbus, as the tissue does."""
    u = np.clip((radius_mm - pupil_radius_mm) / (person.iris_radius_mm - pupil_radius_mm), 0, 1)
    v = angle / (2 * np.pi)
    fibres = sample_texture(person.fibre_texture, u, v)
    crypts = sample_texture(person.crypt_texture, u, v)
    collarette_weight = 1 - smoothstep(0.2, 0.48, u + 0.06 * crypts)
    base_colour = person.iris_colour[:, None]
    colour = base_colour + (_COLLARETTE_COLOUR - base_colour) * 0.6 * collarette_weight
    gain = np.exp(0.22 * fibres) * (1 - 0.45 * smoothstep(0.7, 1.4, crypts)) * (1 - 0.65 * smoothstep(0.72, 1, u))
    iris_coverage = smoothstep(pupil_radius_mm - 0.8 * mm_per_px, pupil_radius_mm + 0.8 * mm_per_px, radius_mm)
    return 0.004 + colour * gain * iris_coverage


def _shade_sclera(person: PersonAppearance, points: Array) -> Array:
    radius_mm = np.hypot(points[0], points[1])
    turns = np.arctan2(points[1], points[0]) / (2 * np.pi)
    noise = sample_texture(person.crypt_texture, radius_mm / 22, 2 * turns)
    veins = compute_gaussian(noise, 0.09) * smoothstep(6.5, 11, radius_mm)
    return _SCLERA_COLOUR + (_VEIN_COLOUR - _SCLERA_COLOUR) * (0.3 * veins + 0.3 * smoothstep(8, 12, radius_mm))


def _compute_specular(
    person: PersonAppearance, gaze_axes: Array, rays: Array, normals: Array, hits_cornea: Array
) -> Array:
    """Return the glints of the lights plus a faint reflection of the sky. The sclera is rougher than the cornea."""
    reflected_rays = rays - 2 * dot(rays, normals) * normals
    intensity = 0.012 * smoothstep(0.1, 0.7, gaze_axes[:, 1] @ reflected_rays)
    for direction in person.light_directions:
        chord_length = np.sqrt(np.maximum(2 - 2 * dot(reflected_rays, gaze_axes @ direction), 0))
        intensity += np.where(
            hits_cornea, 5 * compute_gaussian(chord_length, 0.055), 0.3 * compute_gaussian(chord_length, 0.12)
        )
    return intensity
