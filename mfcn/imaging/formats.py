"""The file formats that are read and written, by GDAL's names for them."""

from pathlib import Path

TIFF_SUFFIXES = {".tif", ".tiff"}
PICTURE_DRIVERS = {".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"} | dict.fromkeys([".jpg", ".jpeg", ".jfif"], "JPEG")
WRITTEN_SUFFIXES = {*TIFF_SUFFIXES, *PICTURE_DRIVERS}

# Formats that hold their own pixels. Others describe a web service, or may point at one.
LOCAL_FORMATS = {
    "GTiff": ".tif .tiff .gtiff",
    "PNG JPEG WEBP BMP GIF": ".png .jpg .jpeg .jfif .jpe .webp .bmp .gif",
    "JP2OpenJPEG JP2KAK JP2ECW ECW MrSID": ".jp2 .j2k .jpx .ecw .sid",
    "JPEGXL AVIF HEIF PNM TGA SGI": ".jxl .avif .heic .pgm .ppm .pnm .tga .sgi",
    "HFA NITF PCIDSK KEA LAN RMF KRO": ".img .ntf .nitf .pix .kea .lan .rsw .kro",
    "ENVI EHdr GenBin PAux ISCE ROI_PAC": ".bil .bip .bsq .flt",
    "netCDF HDF5 HDF5Image HDF4 HDF4Image GRIB GPKG MBTiles": ".nc .h5 .hdf .grb .grib .grb2 .gpkg .mbtiles",
    "AAIGrid GRASSASCIIGrid RST SAGA RRASTER ILWIS PCRaster": ".asc .rst .sdat .grd .mpr",
    "DTED SRTMHGT USGSDEM BT HF2 GSAG GSBG GS7BG VICAR": ".dt0 .dt1 .dt2 .hgt .dem .bt .hf2 .vic",
}
LOCAL_DRIVERS = [driver for drivers in LOCAL_FORMATS for driver in drivers.split()]
READ_SUFFIXES = {".vrt", *" ".join(LOCAL_FORMATS.values()).split()}
RAW_SUFFIXES = {"", ".dat", ".raw", ".bin"}  # a raster only if an ENVI header stands beside it
SIDECAR_SUFFIXES = {".xml", ".aux", ".ovr", ".msk", ".rrd", ".hdr", ".prj", ".imd", ".rpb", ".wld", ".j2w"}
SIDECAR_SUFFIXES |= {".tfw", ".tifw", ".jgw", ".jpgw", ".pgw", ".pngw", ".bpw", ".gfw"}


def is_raster(path: Path) -> bool:
    """By its name."""
    if (suffix := path.suffix.lower()) in RAW_SUFFIXES:
        return path.with_suffix(".hdr").exists() or Path(f"{path}.hdr").exists()
    return suffix in READ_SUFFIXES
