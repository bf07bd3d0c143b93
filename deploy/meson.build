# What `meson install` puts beside the programs. The files here name /usr; their installed copies name the prefix.
prefix = get_option('prefix')
shared = get_option('datadir') / 'capgate'
manual = get_option('datadir') / 'doc/capgate'

foreach daemon : ['gateway', 'supervisor', 'worker']
  configure_file(
    input: 'systemd/capgate-@0@.service'.format(daemon),
    output: '@PLAINNAME@',
    command: [
      'sed',
      '-e', 's|=/usr/bin/|=@0@/|'.format(prefix / get_option('bindir')),
      '-e', 's|file:/usr/share/doc/capgate|file:@0@|'.format(prefix / manual),
      '@INPUT@',
    ],
    capture: true,
    install_dir: 'lib/systemd/system',
  )
endforeach

install_data('systemd/capgate.sysusers', rename: 'capgate.conf', install_dir: 'lib/sysusers.d')
install_subdir('apparmor', install_dir: shared)
install_subdir('../docs', install_dir: manual, strip_directory: true)
# In the source these are links into examples/tools. Installed, each config folder is whole, and can be copied.
linked = {
  'bookkeeping': ['quickbooks_journal_entry.json', 'quickbooks_query.json'],
  'identity-check': ['jumio_lookup.json'],
}
links = []
foreach example, tools : linked
  foreach tool : tools
    links += example / 'config/tools' / tool
    install_data('../examples/tools' / tool, install_dir: manual / 'examples' / example / 'config/tools')
  endforeach
endforeach
install_subdir('../examples', install_dir: manual, exclude_files: links)
install_subdir('.', install_dir: manual / 'deploy', strip_directory: true,
  exclude_files: ['meson.build'], exclude_directories: ['apparmor', 'systemd'])
