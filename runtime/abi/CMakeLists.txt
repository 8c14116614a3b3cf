add_library(riffle_abi OBJECT public_struct.c)
target_link_libraries(riffle_abi PUBLIC riffle_base)
target_include_directories(riffle_abi PUBLIC ../include)
