# For find_package(Troth). It defines Troth::troth, and a target for each other part that is installed:
# Troth::pq, Troth::mysql, Troth::odbc and Troth::patterns. Those names are also its COMPONENTS.
#
# The flags come from the pkg-config files that are installed beside it, so both ways of building agree.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

function(_troth_import part module)
    get_filename_component(directory "${CMAKE_CURRENT_LIST_DIR}/../../pkgconfig" ABSOLUTE)
    if(NOT TARGET Troth::${part} AND EXISTS "${directory}/${module}.pc")
        set(former_path "$ENV{PKG_CONFIG_PATH}")
        set(ENV{PKG_CONFIG_PATH} "${directory}:${former_path}")
        pkg_check_modules(_troth_${part} QUIET IMPORTED_TARGET ${module})
        set(ENV{PKG_CONFIG_PATH} "${former_path}")
        if(_troth_${part}_FOUND)
            add_library(Troth::${part} INTERFACE IMPORTED)
            target_link_libraries(Troth::${part} INTERFACE PkgConfig::_troth_${part})
        endif()
    endif()
endfunction()

_troth_import(troth troth)
foreach(_troth_part pq mysql odbc patterns)
    _troth_import(${_troth_part} troth-${_troth_part})
endforeach()

set(Troth_FIND_REQUIRED_troth TRUE)
foreach(_troth_part troth ${Troth_FIND_COMPONENTS})
    if(TARGET Troth::${_troth_part})
        set(Troth_${_troth_part}_FOUND TRUE)
    elseif(Troth_FIND_REQUIRED_${_troth_part})
        set(Troth_FOUND FALSE)
        set(Troth_NOT_FOUND_MESSAGE
            "Troth's part \"${_troth_part}\" is missing; install its development package and its client library's")
    endif()
endforeach()
