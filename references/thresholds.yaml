psnr: 0.005      # dB that a case's mean may move, in either direction
ssim: 0.0002
image_factor: 4  # one image may move this many times as far
slowdown: 1.5    # times the reference's median latency, where device, engine and precision match
