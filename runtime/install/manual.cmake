# The man pages and the shells' completion, which the command writes from its own tables.

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  set(command_runs_here OFF)
else()
  set(command_runs_here ON)
endif()
option(RIFFLE_MANUAL "Run the built command, to make man pages and completion" ${command_runs_here})

function(install_manual man_folder data_folder)
  if(NOT RIFFLE_MANUAL)
    message(STATUS "RIFFLE_MANUAL is off, so no man pages or completion will be installed; "
                   "`riffle manual` and `riffle completion` make them where Riffle runs")
    return()
  endif()
  add_custom_command(OUTPUT riffle.bash riffle.zsh DEPENDS riffle_command VERBATIM
    COMMAND ${CMAKE_COMMAND} -E rm -rf man
    COMMAND riffle_command manual man
    COMMAND riffle_command completion bash > riffle.bash
    COMMAND riffle_command completion zsh > riffle.zsh
    COMMENT "Making man pages and completion (if riffle cannot run here, set RIFFLE_MANUAL=OFF)")
  add_custom_target(riffle_manual ALL DEPENDS riffle.bash riffle.zsh)
  set(made ${CMAKE_CURRENT_BINARY_DIR})
  install(DIRECTORY ${made}/man/ DESTINATION ${man_folder})
  install(FILES ${made}/riffle.bash DESTINATION ${data_folder}/bash-completion/completions
    RENAME riffle)
  install(FILES ${made}/riffle.zsh DESTINATION ${data_folder}/zsh/site-functions RENAME _riffle)
endfunction()
