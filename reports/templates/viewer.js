// One view (centre and width, in image pixels) drives every method's canvas.
(() => {
  const SIDE = 640, FULL_ERROR = 32, ZOOM = 1.25, NARROWEST = 8;
  const control = (name) => document.getElementById(`viewer-${name}`);
  const stage = control("stage");
  const exhibits = [...document.querySelectorAll(".exhibit")];
  let exhibit, layers = [], view;

  function errorMap(image, truth) {
    const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
    const context = canvas.getContext("2d", { willReadFrequently: true });
    const [expected, map] = [truth, image].map((source) => {
      context.drawImage(source, 0, 0);
      return context.getImageData(0, 0, canvas.width, canvas.height);
    });
    for (let at = 0; at < map.data.length; at += 4) {
      let error = 0;
      for (let band = 0; band < 3; band++) error += Math.abs(map.data[at + band] - expected.data[at + band]);
      for (let band = 0; band < 3; band++) map.data[at + band] = 255 * (error / FULL_ERROR - band);
    }
    context.putImageData(map, 0, 0);
    return canvas;
  }

  function paint(canvas, layer, from = 0) {
    const context = canvas.getContext("2d");
    const showsErrors = control("errors").checked && layer !== layers[0];
    const source = showsErrors ? (layer.errors ??= errorMap(layer.image, layers[0].image)) : layer.image;
    const zoom = SIDE / view.width;
    context.save();
    context.beginPath();
    context.rect(from, 0, SIDE, SIDE);
    context.clip();
    context.clearRect(0, 0, SIDE, SIDE);
    context.imageSmoothingEnabled = false;
    context.setTransform(zoom, 0, 0, zoom, SIDE / 2 - view.x * zoom, SIDE / 2 - view.y * zoom);
    context.drawImage(source, 0, 0);
    context.restore();
  }

  function draw() {
    const { width, height } = layers[0].image;
    view.width = Math.min(Math.max(view.width, NARROWEST), Math.max(width, height));
    const [wide, tall] = [Math.min(view.width, width), Math.min(view.width, height)];
    view.x = Math.min(Math.max(view.x, wide / 2), width - wide / 2);
    view.y = Math.min(Math.max(view.y, tall / 2), height - tall / 2);
    const canvases = stage.querySelectorAll("canvas");
    if (control("mode").value === "swipe") {
      const split = (SIDE * control("split").value) / 100;
      paint(canvases[0], layers[control("left").selectedIndex]);
      paint(canvases[0], layers[control("right").selectedIndex], split);
      Object.assign(canvases[0].getContext("2d"), { fillStyle: "#fff" }).fillRect(split - 1, 0, 2, SIDE);
    } else {
      layers.forEach((layer, index) => paint(canvases[index], layer));
    }
    const { dataset, image, scale, origin } = exhibit.dataset;
    const [left, top] = JSON.parse(origin);
    const box = [left + view.x - wide / 2, top + view.y - tall / 2, wide, tall].map(Math.floor);
    control("crop").textContent = `- {dataset: ${JSON.stringify(dataset)}, image: ${JSON.stringify(image)}, scale: ${scale}, box: [${box.join(", ")}]}`;
  }

  function layOut() {
    const isSwipe = control("mode").value === "swipe";
    control("swipe").hidden = !isSwipe;
    stage.classList.toggle("swipe", isSwipe);
    stage.replaceChildren(...(isSwipe ? [""] : layers.map((layer) => layer.title)).map((title) => {
      const pane = document.createElement("div");
      pane.append(Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE }), title);
      return pane;
    }));
    draw();
  }

  function reset() {
    const [left, top, width, height] = JSON.parse(exhibit.dataset.box);
    view = { x: left + width / 2, y: top + height / 2, width: 2 * Math.max(width, height) };
  }

  async function open() {
    const chosen = exhibits[control("figure").selectedIndex];
    const loaded = await Promise.all([...chosen.querySelectorAll(".crop")].map(async ({ dataset }) => {
      const image = Object.assign(new Image(), { src: dataset.window });
      await image.decode();
      return { title: dataset.title, image };
    }));
    if (chosen !== exhibits[control("figure").selectedIndex]) return;
    [exhibit, layers] = [chosen, loaded];
    for (const side of ["left", "right"]) control(side).replaceChildren(...layers.map(({ title }) => new Option(title)));
    control("right").selectedIndex = layers.length - 1;
    const hasTruth = JSON.parse(exhibit.dataset.truth);
    control("errors").checked &&= hasTruth;
    control("errors").disabled = control("keep").hidden = !hasTruth;
    reset();
    layOut();
  }

  const zoom = (factor) => () => { view.width /= factor; };
  const pan = (right, down) => () => { view.x += (right * view.width) / 8; view.y += (down * view.width) / 8; };
  const actions = {
    "+": zoom(ZOOM), "=": zoom(ZOOM), "-": zoom(1 / ZOOM), 0: reset, e: () => control("errors").click(),
    arrowleft: pan(-1, 0), arrowright: pan(1, 0), arrowup: pan(0, -1), arrowdown: pan(0, 1),
  };
  function act(key, event) {
    event.preventDefault();
    actions[key]();
    draw();
  }

  stage.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (Object.hasOwn(actions, key) && !event.ctrlKey && !event.metaKey && !event.altKey) act(key, event);
  });
  stage.addEventListener("wheel", (event) => {
    if (document.activeElement === stage) act(event.deltaY < 0 ? "+" : "-", event);
  }, { passive: false });
  stage.addEventListener("pointerdown", ({ target, pointerId, clientX, clientY }) => {
    if (target.tagName !== "CANVAS") return;
    const start = { ...view };
    target.setPointerCapture(pointerId);
    target.onpointermove = (event) => {
      view.x = start.x - ((event.clientX - clientX) * view.width) / target.clientWidth;
      view.y = start.y - ((event.clientY - clientY) * view.width) / target.clientWidth;
      draw();
    };
    target.onlostpointercapture = () => { target.onpointermove = null; };
  });
  for (const [name, key] of [["in", "+"], ["out", "-"], ["reset", "0"]]) control(name).onclick = (event) => act(key, event);
  for (const name of ["errors", "left", "right", "split"]) control(name).oninput = draw;
  control("mode").onchange = layOut;
  control("figure").onchange = open;
  control("figure").append(...exhibits.map(({ dataset }) => new Option(dataset.title)));
  document.getElementById("viewer").hidden = false;
  open();
})();
