//! The errors of geospatial indexes.

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum GeoError {
    #[error("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}")]
    OffTheMap { longitude: f64, latitude: f64 },
    #[error("ERR unsupported unit provided. please use M, KM, FT, MI")]
    Unit,
    #[error("ERR need numeric {0}")]
    NotNumeric(&'static str),
    #[error("ERR {0} cannot be negative")]
    Negative(&'static str),
    #[error("ERR could not decode requested zset member")]
    NoSuchMember,
    #[error("ERR COUNT must be > 0")]
    Count,
    #[error("ERR the ANY argument requires COUNT argument")]
    AnyWithoutCount,
    #[error("ERR {0} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")]
    StoreWithDetails(&'static str),
    #[error("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {0}")]
    NoCentre(&'static str),
    #[error("ERR exactly one of BYRADIUS and BYBOX can be specified for {0}")]
    NoShape(&'static str),
}
