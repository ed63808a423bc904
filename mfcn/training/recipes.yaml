# Shares are of the whole budget, so a recipe stretches to any number of steps or minutes.
fast: &fast
  steps: 12000
  rate: 2.0e-3
  muon_decay: 0.1
  adam_share: 0.3
  betas: [0.9, 0.99]
  weight_decay: 1.0e-4
  warm_up_steps: 200
  linear_decay_from: 0.2
  mse_from: 0.8
  mse_weight: 16   # brings the MSE gradient to the size of the MAE gradient at the switch
  models:
    srcnn: {rate: 3.0e-3, muon_decay: 0.02}
    fsrcnn: {rate: 6.0e-3, muon_decay: 0.02}
    drrn: {rate: 1.0e-3}
    # Its trained kernels split into larger branches than fresh ones, and blow up at the rate that suits those.
    mfcn-max: {rate: 1.0e-3, batch: 16, fine_tuning: {rate: 3.0e-4, unit_gradient: true}}

# For DRRN on a CPU: its recursions share their weights, so most of the steps can do with a few of the 25.
growing:
  <<: *fast
  early_recursions: [3, 3, 6, 9]

# For networks that enlarge real scenes: they give up a little on average, so as never to draw false crop rows.
careful: &careful
  <<: *fast
  rate: 1.4e-3
  batch: 12
  rows_share: 0.1
  harm_weight: 4

# For those that take RGB: they also meet the colours of infrared and other composites.
colourful:
  <<: *careful
  false_colour_share: 0.1

# The paper gives no length: 250,000 steps of MAE and 50,000 of MSE are our choice.
paper:
  steps: 300000
  rate: 1.0e-4
  weight_decay: 1.0e-4
  caffe: true
  tenth_from: 0.666667
  mse_from: 0.833333
  mse_weight: 0.5
