import numpy as np

import dgtta
from dgtta.imaging.read import read_label_map
from dgtta.inference.devices import CPU, Placement
from dgtta.progress import Reporter
from dgtta.segmenter import Segmenter, Stopwatch
from support import shared


def test_the_window_holds_the_organs_even_if_stored_batch_statistics_blind_the_network():
    model = dgtta.load_model(shared("models/Dataset901_AbdomenCT/nnUNetTrainerBN__nnUNetPlans__3d_fullres"))
    scan, truth = (max(shared(f"data/abdomen-mr/{folder}").glob("*.nii.gz")) for folder in ("imagesTr", "labelsTr"))
    segmenter = Segmenter(model, dgtta.Settings(device="cpu"), Reporter())
    run = segmenter.start(segmenter.parts[0], Placement(CPU))
    prepared, unadapted = segmenter.first_look(run, dgtta.read_volume(scan), Reporter(), Stopwatch())
    target = segmenter.aim(run, prepared, unadapted.survey, Reporter())

    organs = prepared.take(read_label_map(truth)[0]).array
    places = np.argwhere(organs) * np.divide(prepared.image.shape[2:], organs.shape)
    low, high = zip(*((side.start, side.stop) for side in target.box), strict=True)
    assert not target.is_whole
    assert ((places >= low) & (places < high)).all(1).mean() > 0.95
