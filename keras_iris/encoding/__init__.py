"""From a segmented eye to its template: normalization, occlusion masking, quality checks and feature extraction."""
