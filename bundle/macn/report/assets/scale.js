/**
 * Give a scale bar a round length of about a sixth of the picture's width.
 * @param {HTMLElement} bar
 * @param {number} widthUm
 */
export function drawScale(bar, widthUm) {
  const power = 10 ** Math.floor(Math.log10(widthUm / 4));
  const lengthUm = power * ([5, 2, 1].find((factor) => factor * power <= widthUm / 4) ?? 1);
  bar.style.width = `${(100 * lengthUm) / widthUm}%`;
  bar.textContent = lengthUm >= 1000 ? `${lengthUm / 1000} mm` : `${lengthUm} µm`;
}
