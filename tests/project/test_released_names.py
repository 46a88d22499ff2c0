"""Users' scripts import what the manual of 0.1.0 shows, so those names stay where they are."""

import importlib

import pytest

SHOWN = {
    "v1circuits": """
        get_circuit cell v1 recurrent_normalization Wiring excite inhibit divide Circuit Input
        Population Projection geometry learning saliency gabor_bank GGD fit_ggd save_wiring
        load_wiring simulate sweep Frames Responses estimate build learn_by_exposure load_image
        find_images HMAX train Classifier load_model extract saliency_map V1CircuitsError
    """,
    "v1circuits.geometry": """
        OneToOne AcrossChannels FilterBank ScaledFilters Pyramid Window GaussianWindow WholeField
        Grid SoftGrid Neighbours Repeat Mirror Border Prototypes Region Geometry
    """,
    "v1circuits.learning": "LearnScales ImprintPrototypes SelectPrototypes LearnPathways Rule",
    "v1circuits.learning.exposure": "learning_circuit",
    "v1circuits.models.multipath": "multipath",
    "v1circuits.models.networks": "gabor_front_end hmax saliency_network",
    "v1circuits.saliency": """
        saliency_map video_saliency self_resemblance space_time_resemblance steering_kernels
        learn_target proto_objects shifts_of_attention
    """,
    "v1circuits.workers": "spread",
    "v1circuits.analysis.datasets": "load_dataset download_caltech101",
    "v1circuits.analysis.discriminant": "learn_statistics rank_features",
    "v1circuits.analysis.explanation": "explain",
    "v1circuits.analysis.features": "features dissimilarity",
    "v1circuits.analysis.gaze": "shuffled_auc auc_judd nss score load_osie",
    "v1circuits.analysis.plots.recognition": """
        plot_confusion plot_dissimilarity explanation_figure
    """,
    "v1circuits.analysis.plots.responses": """
        plot_map plot_time_course response_figure time_course_figure
    """,
    "v1circuits.analysis.plots.style": "new_figure save_figure",
    "v1circuits.analysis.plots.tuning": """
        tuning_figure scorecard_figure plot_curve plot_orientation plot_contrast
        plot_receptive_field plot_scorecard
    """,
    "v1circuits.analysis.plots.verification": "verification_figure",
    "v1circuits.analysis.plots.wiring": "plot_wiring",
    "v1circuits.analysis.protocol": "benchmark cross_validate Split score_splits",
    "v1circuits.analysis.stimuli": "grating plaid centre_surround bar spot noise drifting blank",
    "v1circuits.analysis.tuning": """
        measure_tuning Probe Protocol Curve measures scorecard scorecard_table
    """,
    "v1circuits.analysis.tuning.measures": """
        circular_variance preferred_orientation half_bandwidth orthogonal_ratio shape_change
        octave_bandwidth fit_naka_rushton modulation_ratio surround_index summation_diameter
        plaid_ratio transient_ratio
    """,
    "v1circuits.analysis.verification": "verify mutants",
}


@pytest.mark.parametrize("path", SHOWN)
def test_what_the_released_manual_shows_still_imports(path):
    module = importlib.import_module(path)
    assert [name for name in SHOWN[path].split() if not hasattr(module, name)] == []
