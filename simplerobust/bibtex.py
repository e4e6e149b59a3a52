"""
@article{Scheres2012,
author = "Scheres, Sjors H. W. and Chen, Shaoxia",
title = "Prevention of overfitting in cryo-EM structure determination",
journal = "Nature Methods",
volume = "9",
pages = "853--854",
year = "2012",
doi = "https://doi.org/10.1038/nmeth.2115"
}

@article{Chen2013,
author = "Chen, Shaoxia and McMullan, Greg and Faruqi, Abdul R. and Murshudov, Garib N. and Short, Judith M. and
Scheres, Sjors H. W. and Henderson, Richard",
title = "High-resolution noise substitution to measure overfitting and validate resolution in 3D structure
determination by single particle electron cryomicroscopy",
journal = "Ultramicroscopy",
volume = "135",
pages = "24--35",
year = "2013",
doi = "https://doi.org/10.1016/j.ultramic.2013.06.004"
}

@article{Bovy2011,
author = "Bovy, Jo and Hogg, David W. and Roweis, Sam T.",
title = "Extreme deconvolution: inferring complete distribution functions from noisy, heterogeneous and incomplete
observations",
journal = "The Annals of Applied Statistics",
volume = "5",
pages = "1657--1677",
year = "2011",
doi = "https://doi.org/10.1214/10-AOAS439"
}

@article{Caesar2020,
author = "Caesar, Joseph and Reboul, Cyril F. and Machello, Chiara and Kiesewetter, Simon and Tang, Molly L. and
Deme, Justin C. and Johnson, Steven and Elmlund, Dominika and Lea, Susan M. and Elmlund, Hans",
title = "SIMPLE 3.0. Stream single-particle cryo-EM analysis in real time",
journal = "Journal of Structural Biology: X",
volume = "4",
pages = "100040",
year = "2020",
doi = "https://doi.org/10.1016/j.yjsbx.2020.100040"
}
"""
