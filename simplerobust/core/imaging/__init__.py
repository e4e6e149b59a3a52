"""Image formation, in RELION's conventions. They are stated here and nowhere else.

Arrays
    Images are indexed ``[y, x]`` and volumes ``[z, y, x]``. The origin is at index ``box // 2``,
    in even and odd boxes. Vectors are ordered ``(x, y, z)``.
    (`relion_project` alone puts an odd box's image origin one pixel further; such images are
    recognised and moved as they are read.)
Orientation
    ``A = Rz(psi) Ry(tilt) Rz(rot)``, with ``Rz(a) = [[c, s, 0], [-s, c, 0], [0, 0, 1]]`` and
    ``Ry(a) = [[c, 0, -s], [0, 1, 0], [s, 0, c]]``, takes volume coordinates to image coordinates.
    Its last row is the viewing direction. ``A`` and ``A G`` are one view for a symmetry operator ``G``.
Shift
    ``o`` is ``rlnOriginXAngst`` and ``rlnOriginYAngst`` over the pixel size:
    ``image(x) = projection(x + o)``, and a projection is the sum along the viewing direction.
Frequencies
    ``k`` counts cycles per box, so shell ``k`` has the resolution ``box * pixel_size / k``.
    Transforms are unnormalised, so that
    ``image(k) = ctf(k) * exp(2 pi i k.o / box) * volume(A.T (kx, ky, 0))``.
Spectra
    An image's transform is kept as float32 ``(2, samples)``: real and imaginary parts on half a
    disc, ordered by shell (`spectra.Disc`). A lower resolution is a prefix of a higher one.
CTF
    ``sin(pi L df s^2 - pi/2 Cs L^3 s^4 + phase shift + asin(amplitude contrast))`` at wavelength
    ``L`` and spatial frequency ``s``. Underfocus is positive and protein is white.
Optics
    An optics group's matrix ``M`` (``rlnMagMat``) makes the stored frequency ``q`` the true one ``s = M q``. Even
    Zernike terms in ``s`` are subtracted from the CTF's phase, and odd ones add to the image's phase. `optics.Optics`
    undoes all but the CTF as images are read, so every other module sees the formula above, with ``o`` stretched too.
"""
