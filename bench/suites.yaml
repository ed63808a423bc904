# Each suite is an experiment file that others may extend.
sample:
  title: Eight methods on the bundled aerial sample
  datasets: [sample]
  models: [bicubic, srcnn, fsrcnn, vdsr, drrn, symrcn, mfcn, mfcn-lite]

paper:
  title: The MFCN paper's comparison, measured again
  datasets: [resisc45, ucmerced]
  models:
    - bicubic
    - srcnn
    - fsrcnn
    - vdsr
    - drrn
    - symrcn
    - mfcn
    # The paper's claims include its ablation. These two serve Table 1 alone.
    - {source: mfcn-a, datasets: [resisc45], ranked: false}
    - {source: mfcn-b, datasets: [resisc45], ranked: false}
    # It does not say that it trained its baselines again, so its claims are tested against their authors' too.
    - {source: srcnn@authors, ranked: false}
    - {source: fsrcnn@authors, ranked: false}
    - {source: vdsr@authors, ranked: false}
  real_data: rsscn7

ablation:
  title: The MFCN paper's ablation of path structures
  datasets: [resisc45]
  models: [mfcn-a, mfcn-b, mfcn]

modern:
  title: MFCN, MFCN-lite and MFCN-max beside EDSR-baseline and SPAN
  datasets: [resisc45, ucmerced]
  models: [edsr, span, mfcn, mfcn-lite, mfcn-max]

published:
  title: Published weights beside ours
  datasets: [resisc45, ucmerced]
  models:
    [bicubic, srcnn@authors, fsrcnn@authors, vdsr@authors, fenet@authors, imdn@authors, rlfn@authors, efdn@authors,
     spanf@authors, mfcn, mfcn-lite, mfcn-max]

sensor:
  title: The fast models under the blur, noise and compression of real imagery
  datasets: [naip]
  degradations: [spread]
  metrics: [consistency, ndvi]
  models: [bicubic, lanczos, fsrcnn, span, mfcn-lite, mfcn-sensor]
