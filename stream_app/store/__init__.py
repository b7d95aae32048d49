"""Where session state is kept between turns."""
