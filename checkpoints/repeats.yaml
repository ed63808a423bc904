# Its results are stored as mfcn/leaderboard/repeats.json, from which reports quote what a ranking is worth.
title: The paper's closest networks with other seeds, and MFCN with more training
datasets: [resisc45, ucmerced]
scales: [4]
timing: false
baseline: MFCN at medium
models:
  - mfcn
  - label: MFCN at medium
    seeds: [medium/mfcn-x4.safetensors, medium/repeats/mfcn-x4-seed1.safetensors, medium/repeats/mfcn-x4-seed2.safetensors]
  - label: MFCN-a at medium
    seeds: [medium/mfcn-a-x4.safetensors, medium/repeats/mfcn-a-x4-seed1.safetensors, medium/repeats/mfcn-a-x4-seed2.safetensors]
  - label: MFCN-b at medium
    seeds: [medium/mfcn-b-x4.safetensors, medium/repeats/mfcn-b-x4-seed1.safetensors, medium/repeats/mfcn-b-x4-seed2.safetensors]
  - label: SymRCN at medium
    seeds: [medium/symrcn-x4.safetensors, medium/repeats/symrcn-x4-seed1.safetensors, medium/repeats/symrcn-x4-seed2.safetensors]
  - {label: MFCN at twice medium, source: medium/repeats/mfcn-x4-times2.safetensors}
  - {label: MFCN at four times medium, source: medium/repeats/mfcn-x4-times4.safetensors}
