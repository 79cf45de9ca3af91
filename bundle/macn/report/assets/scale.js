// Sets a picture's scale bar to a round length of about a fifth of `widthUm`, the width that the picture shows.
function drawScale(bar, widthUm) {
  const power = 10 ** Math.floor(Math.log10(widthUm / 3.9));
  const length = [5, 2, 1].map(step => step * power).find(value => value <= widthUm / 3.9);
  bar.style.width = `${100 * length / widthUm}%`;
  bar.textContent = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
}
