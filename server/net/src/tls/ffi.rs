//! The calls of OpenSSL that the `openssl` crate does not wrap.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};

use foreign_types::ForeignTypeRef;
use openssl::ssl::{SslContextBuilder, SslRef, SslSessionRef};
use openssl_sys::{SSL, SSL_CTX, SSL_CTX_set_dh_auto, SSL_SESSION};

unsafe extern "C" {
    fn SSL_has_pending(ssl: *const SSL) -> c_int;
    fn SSL_set_read_ahead(ssl: *mut SSL, is_on: c_int);
    fn SSL_SESSION_get_max_fragment_length(session: *const SSL_SESSION) -> u8;
    fn SSL_CTX_set_timeout(context: *mut SSL_CTX, seconds: c_long) -> c_long;
}

/// Whether OpenSSL holds bytes that it has read and not yet handed out.
pub fn has_pending(ssl: &SslRef) -> bool {
    // SAFETY: the reference keeps the connection alive, and the call only reads it.
    unsafe { SSL_has_pending(ssl.as_ptr()) != 0 }
}

pub fn set_read_ahead(ssl: &SslRef, is_on: bool) {
    // SAFETY: the reference keeps the connection alive, and only its one session uses it.
    unsafe { SSL_set_read_ahead(ssl.as_ptr(), is_on.into()) }
}

/// Whether the peer has asked for records shorter than the protocol's longest.
pub fn limits_record_size(session: &SslSessionRef) -> bool {
    // SAFETY: the reference keeps the session alive, and the call only reads it.
    matches!(unsafe { SSL_SESSION_get_max_fragment_length(session.as_ptr()) }, 1..=4)
}

pub fn set_session_timeout(context: &mut SslContextBuilder, seconds: i32) {
    // SAFETY: the builder is the context's only owner.
    unsafe { SSL_CTX_set_timeout(context.as_ptr(), seconds.into()) };
}

/// Has OpenSSL choose one of its own groups, as strong as the certificate's key.
pub fn use_built_in_dh_groups(context: &mut SslContextBuilder) {
    // SAFETY: the builder is the context's only owner.
    unsafe { SSL_CTX_set_dh_auto(context.as_ptr(), 1) };
}

/// Completes a lone certificate's chain from the trusted authorities. OpenSSL would otherwise do
/// that at each handshake, at the cost of checking a signature.
pub fn complete_chain(context: &mut SslContextBuilder) {
    const GET_CHAIN_CERTS: i32 = 115;
    const BUILD_CERT_CHAIN: i32 = 105;
    /// A chain that cannot be verified is sent as far as it goes, as it would be at a handshake.
    const IGNORE_ERROR: std::ffi::c_long = 0x8;
    let mut chain = std::ptr::null_mut::<std::ffi::c_void>();
    // SAFETY: the builder is the context's only owner. The first call writes one pointer to
    // `chain`, which is only compared, and the second takes none.
    unsafe {
        openssl_sys::SSL_CTX_ctrl(context.as_ptr(), GET_CHAIN_CERTS, 0, (&raw mut chain).cast());
        if chain.is_null() {
            let none = std::ptr::null_mut();
            openssl_sys::SSL_CTX_ctrl(context.as_ptr(), BUILD_CERT_CHAIN, IGNORE_ERROR, none);
        }
    }
}
