"""What HDF5, NetCDF and Zarr share: a tree of groups and arrays, each with attributes."""
