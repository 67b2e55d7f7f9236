channels: [conda-forge]
dependencies:
  - python=3.12
  - dask
  - distributed
  - xarray
  - netcdf4
  - zarr
  - scipy
  - scikit-learn
  - scikit-image
  - matplotlib
  - seaborn
  - statsmodels
  - numba
  - h5py
  - sympy
