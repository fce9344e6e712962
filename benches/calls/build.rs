//! Generates tonic's client and server, without `protoc`.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let method = |name, route| {
        (Method::builder().name(name).route_name(route))
            .input_type("crate::Payload")
            .output_type("crate::Payload")
            .codec_path("tonic_prost::ProstCodec")
    };
    let service = (Service::builder().name("Bench").package("calls"))
        .method(method("echo", "Echo").build())
        .method(method("count", "Count").server_streaming().build());
    Builder::new().compile(&[service.build()]);
}
