"""Resource limits for the app's owner and for public visitors."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class JobLimits:
    public: bool  # allows only the public job types, and no typed path or Hub id
    max_file_count: int  # per upload field
    max_file_bytes: int
    max_field_bytes: int
    max_image_pixels: int  # per uploaded frame or face image
    max_eyes_upload_bytes: int  # per upload to the Eyes tab
    max_jobs_per_user: float = math.inf
    max_total_jobs: float = math.inf
    max_queue_length: float = math.inf  # per queue, over all users
    max_staged_forms: float = math.inf  # unsubmitted forms with uploads, over all users
    job_ttl_seconds: float = math.inf  # from the job's end
    staging_ttl_seconds: float = 24 * 3600  # from the last upload to an unsubmitted form
    timeout_seconds: float | None = None  # per run of a job


LOCAL_LIMITS = JobLimits(
    public=False,
    max_file_count=5000,
    max_file_bytes=2 * 10**9,
    max_field_bytes=2 * 10**9,
    max_image_pixels=120 * 10**6,
    max_eyes_upload_bytes=2 * 10**9,
)
PUBLIC_LIMITS = JobLimits(
    public=True,
    max_file_count=100,
    max_file_bytes=10**7,
    max_field_bytes=10**7,
    max_image_pixels=25 * 10**6,
    max_eyes_upload_bytes=200 * 10**6,
    max_jobs_per_user=5,
    max_total_jobs=500,
    max_queue_length=20,
    max_staged_forms=200,
    job_ttl_seconds=3600,
    staging_ttl_seconds=1800,
    timeout_seconds=300,
)
